package dataset

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/kgpu/kgpu/internal/fault"
)

// role is what becomes of a column.
type role uint8

const (
	feature role = iota
	target
	dropped
	margin // empty in every row, as beside a table in a spreadsheet
)

func count(roles []role, r role) int {
	n := 0
	for _, each := range roles {
		if each == r {
			n++
		}
	}
	return n
}

// assignRoles marks the columns of o.Target and o.Drop in roles. names may be nil.
func (o *Options) assignRoles(roles []role, names []string) ([]role, error) {
	onlyFeatures := count(roles, feature) == o.Features
	var absent error
	for _, choice := range []struct {
		flag      string
		selectors []string
		role      role
	}{{"--drop", o.Drop, dropped}, {"--target", o.Target, target}} {
		for _, selector := range splitLists(choice.selectors, names) {
			if onlyFeatures && !slices.Contains(names, selector) {
				continue
			}
			j, err := findColumn(selector, names, len(roles))
			if err == nil {
				roles[j] = choice.role
				continue
			}
			err = fault.Input("%s %s: %w", choice.flag, selector, err)
			if o.Features == 0 || slices.Contains(names, selector) {
				return nil, err
			}
			absent = cmp.Or(absent, err)
		}
	}
	if absent != nil && count(roles, feature) != o.Features {
		return nil, absent
	}
	return roles, nil
}

// splitLists splits each selector at its commas, unless a column has that name.
func splitLists(selectors, names []string) []string {
	var split []string
	for _, selector := range selectors {
		if slices.Contains(names, selector) {
			split = append(split, selector)
			continue
		}
		for part := range strings.SplitSeq(selector, ",") {
			split = append(split, strings.TrimSpace(part))
		}
	}
	return split
}

// findColumn returns the index of the column with that name or number.
func findColumn(selector string, names []string, width int) (int, error) {
	number, err := strconv.Atoi(selector)
	if number < 0 {
		number += width + 1
	}
	numbered := err == nil && 1 <= number && number <= width
	named := slices.Index(names, selector)
	switch {
	case named >= 0 && slices.Contains(names[named+1:], selector):
		return 0, fault.Input("several columns have that name; give the column's number")
	case named >= 0 && numbered && named != number-1:
		return 0, fault.Input("that is the name of one column and the number of another; count from the end: %d for the first, %d for the second", named-width, number-1-width)
	case named >= 0:
		return named, nil
	case numbered:
		return number - 1, nil
	case err == nil:
		return 0, fault.Input("columns are numbered from 1 to %d", width)
	case names == nil:
		return 0, fault.Input("the columns have no names; give a number from 1 to %d", width)
	}
	return 0, fault.Input("no column has that name; they are %.400s", strings.Join(names, ", "))
}
