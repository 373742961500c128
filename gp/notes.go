package gp

import (
	"fmt"
	"strconv"
	"strings"
)

// explain returns the names of the parameters that are on a bound, and the notes on a search for which so many rows were drawn.
func (o *outcome) explain(drawn int) (onBound, notes []string) {
	note := func(format string, args ...any) { notes = append(notes, fmt.Sprintf(format, args...)) }
	d := o.data
	if drawn < d.total {
		note("the parameters and the likelihood are those of a random subset of %d rows; the model is fitted to all %d", drawn, d.total)
	}
	if len(d.rows) < drawn {
		note("the search leaves out duplicates of other rows, target and all (%d of %d), which would pass for a lack of noise; the model and the likelihood count them, so remove them if they are a mistake", drawn-len(d.rows), drawn)
	}
	if learned := len(o.coordinates); len(d.rows) < 5*learned {
		note("%d rows are few for the parameters that are learned, so the intervals may be too narrow", len(d.rows))
	}
	if o.hasLeastNoise() {
		onBound = append(onBound, "noise")
		note("noise is on its lower bound, %.2g times the target's variance: the data may have less, or none", o.best.noise)
	}
	var constant, long, short []int
	for j, c := range d.columns {
		if o.learnsScale && o.ARD && c.deviation == 0 {
			constant = append(constant, j)
		}
	}
	for i, c := range o.coordinates {
		upper := o.best.x[i] == c.hi
		if !upper && o.best.x[i] != c.lo {
			continue
		}
		name := c.name
		switch {
		case c.column >= 0 && upper:
			name, long = fmt.Sprintf("%s[%d]", name, c.column+1), append(long, c.column)
		case c.column >= 0:
			name, short = fmt.Sprintf("%s[%d]", name, c.column+1), append(short, c.column)
		case name == "noise" && !upper:
			if !o.learnsVariance {
				continue
			}
			name = "variance"
			note("variance is on its upper bound, %.2g times the noise, beyond which rounding would spoil the fit", 1/o.best.ratio)
		case name == "noise" && o.learnsVariance:
			name = "variance"
			note("variance is on its lower bound: with this kernel the target looks like noise alone")
		default:
			if _, hasGamma := o.def.Parameters["gamma"]; hasGamma && name == "lengthscale" {
				name, upper = "gamma", !upper
			}
			note("%s is on its %s bound", name, map[bool]string{true: "upper", false: "lower"}[upper])
		}
		onBound = append(onBound, name)
	}
	if constant != nil {
		note("no lengthscale is learned for %s, constant in the rows learned from; the model ignores that", features(constant))
	}
	if long != nil {
		note("lengthscale is on its upper bound for %s, which the model then all but ignores", features(long))
	}
	if short != nil {
		note("lengthscale is on its lower bound for %s: points that differ there count as unrelated", features(short))
	}
	return onBound, notes
}

// features names some columns of the points, counting from 1.
func features(columns []int) string {
	const shown = 20
	var names []string
	for _, j := range columns[:min(shown, len(columns))] {
		names = append(names, strconv.Itoa(j+1))
	}
	switch {
	case len(columns) == 1:
		return "feature " + names[0]
	case len(columns) > shown:
		return fmt.Sprintf("features %s and %d more", strings.Join(names, ", "), len(columns)-shown)
	}
	return "features " + strings.Join(names, ", ")
}
