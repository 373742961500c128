package cluster

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// report is what a rank tells rank 0 about itself after a step.
type report struct {
	Rank    int
	Device  string `json:",omitzero"` // what computes
	Why     string `json:",omitzero"` // the device's note, such as why it is the CPU
	Binding string `json:",omitzero"` // says that the launcher has left cores idle

	Threads int     `json:",omitzero"`
	Rate    float64 `json:",omitzero"` // see rateOf
	Card    string  `json:",omitzero"` // see cardOf
}

// deviceName names the whole device by the ranks' own, as in "mpi:8(cuda:0,cuda:1)".
func deviceName(reports []report) string {
	var devices []string
	for _, r := range reports {
		devices = append(devices, r.Device)
	}
	slices.Sort(devices)
	return fmt.Sprintf("mpi:%d(%s)", len(reports), strings.Join(slices.Compact(devices), ","))
}

// deviceNote joins the notes of all ranks, or is "" if none has any.
func deviceNote(reports []report) string {
	return strings.Join(slices.Concat(
		byRank(reports, func(r report) string { return r.Why }),
		byRank(reports, func(r report) string { return r.Binding }),
	), "; ")
}

// byRank gives each distinct text once, after the ranks that have it. Beyond a
// few texts it names only the ranks, since a job may have thousands.
func byRank(reports []report, textOf func(report) string) []string {
	const mostTexts = 4
	var texts []string
	var others []int
	ranksWith := make(map[string][]int)
	for _, r := range reports {
		switch text := textOf(r); {
		case text == "":
		case ranksWith[text] != nil:
			ranksWith[text] = append(ranksWith[text], r.Rank)
		case len(texts) < mostTexts:
			texts, ranksWith[text] = append(texts, text), []int{r.Rank}
		default:
			others = append(others, r.Rank)
		}
	}
	for i, text := range texts {
		texts[i] = nameRanks(ranksWith[text]) + ": " + text
	}
	if others != nil {
		texts = append(texts, nameRanks(others)+": other notes")
	}
	return texts
}

// nameRanks words rising numbers, as in "rank 2" or "ranks 0-3, 6".
func nameRanks(ranks []int) string {
	if len(ranks) == 1 {
		return "rank " + strconv.Itoa(ranks[0])
	}
	var runs []string
	for first := 0; first < len(ranks); {
		last := first
		for last+1 < len(ranks) && ranks[last+1] == ranks[last]+1 {
			last++
		}
		run := strconv.Itoa(ranks[first])
		if last > first {
			run += "-" + strconv.Itoa(ranks[last])
		}
		runs, first = append(runs, run), last+1
	}
	return "ranks " + strings.Join(runs, ", ")
}
