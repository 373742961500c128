package main

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/kgpu/kgpu/bench"
)

// Groups may come from different machines, but each from only one: see results.keep.
// This file words on what and when they were measured.

// distinct lists the values that are not empty.
func distinct(rows []played, of func(played) string) string {
	set := map[string]bool{}
	for _, p := range rows {
		set[of(p)] = true
	}
	delete(set, "")
	return strings.Join(slices.Sorted(maps.Keys(set)), " and ")
}

func dateOf(p played) string    { return p.Date.Format(time.DateOnly) }
func peersOf(p played) string   { return p.Peers }
func machineOf(p played) string { return machine(p.Limits) }

var trademarks = regexp.MustCompile(`\(R\)|\(TM\)| Processor| CPU`)

func machine(l bench.Limits) string {
	return fmt.Sprintf("%s, %d threads", trademarks.ReplaceAllString(l.CPU, ""), l.Threads)
}

func limitsOf(p played) string {
	l := p.Limits
	return fmt.Sprintf("%.0f GFLOP/s in f64 and %.0f in f32; %.0f GB/s read, %.0f write, and %.0f into fresh memory",
		l.Flops64/1e9, l.Flops32/1e9, l.Read/1e9, l.Write/1e9, l.Fresh/1e9)
}

// deviceOf is empty for work that uses no device, and for a row whose name has its own.
func deviceOf(p played) string {
	if p.Device == "" || p.device != "" {
		return ""
	}
	return "`" + strings.Trim(strings.TrimPrefix(p.Device, "mpi:1"), "()") + "`"
}

// byMachine divides rows by their machines.
func byMachine(rows []played) map[string][]played {
	machines := map[string][]played{}
	for _, p := range rows {
		machines[machineOf(p)] = append(machines[machineOf(p)], p)
	}
	return machines
}

// mixed reports whether the results come from several machines.
func (all results) mixed() bool {
	rows, _ := all.where(func(row) bool { return true })
	return len(byMachine(rows)) > 1
}

// typicalLimits are those of the latest run with floors, or failing that of the latest.
func typicalLimits(rows []played) string {
	if floored := slices.DeleteFunc(slices.Clone(rows), func(p played) bool { return p.Floor == 0 }); len(floored) > 0 {
		rows = floored
	}
	return limitsOf(slices.MaxFunc(rows, func(a, b played) int { return a.Date.Compare(b.Date) }))
}

// conditions has a paragraph for each machine.
func conditions(rows []played) (text string) {
	machines := byMachine(rows)
	for _, name := range slices.Sorted(maps.Keys(machines)) {
		own := machines[name]
		text += fmt.Sprintf("**%s.** Measured on %s, as %s.\nIts limits: %s.\n", name, distinct(own, dateOf), cmp.Or(distinct(own, deviceOf), "`cpu`"), typicalLimits(own))
		if peers := distinct(own, peersOf); peers != "" {
			text += "The peers: " + peers + ".\n"
		}
		text += "\n"
	}
	return text
}

// caption says what the conditions of all the rows leave open about one table's. It is empty or a paragraph.
func caption(table, all []played) string {
	var sentences []string
	machines := byMachine(all)
	if len(machines) > 1 {
		sentences = append(sentences, "Measured on "+distinct(table, dateOf)+", on "+distinct(table, machineOf)+".")
	} else if date := distinct(table, dateOf); date != distinct(all, dateOf) {
		sentences = append(sentences, "Measured on "+date+".")
	}
	same := machines[machineOf(table[0])]
	if limits := distinct(table, limitsOf); hasFloors(table) && limits != typicalLimits(same) {
		sentences = append(sentences, "The limits were then "+limits+".")
	}
	if peers := distinct(table, peersOf); peers != "" && peers != distinct(same, peersOf) {
		sentences = append(sentences, "The peers: "+peers+".")
	}
	if sentences == nil {
		return ""
	}
	return strings.Join(sentences, " ") + "\n\n"
}

func hasFloors(rows []played) bool {
	return slices.ContainsFunc(rows, func(p played) bool { return p.Floor > 0 })
}
