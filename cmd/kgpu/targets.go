package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/dataset"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/ridge"
)

func fitTargets[T form.Float](e *env, c *fitCommand, x *points[T]) (t ridge.Targets, err error) {
	labels, err := loadLabels(e, c.Targets, &c.inputFlags, x)
	switch {
	case err != nil:
	case labels == nil:
		err = fault.Input("there are no targets: give a file of them after %s, or name its column with --target", x.name)
	case c.Classify:
		t.Labels, err = labels.Classes()
	default:
		if t.Values, err = targetValues(labels); err != nil {
			err = fmt.Errorf("%w; for class labels, add --classify", err)
		}
	}
	return t, err
}

func targetValues(labels *dataset.Labels) (*mat.Dense, error) {
	values, err := labels.Numbers()
	if err != nil {
		return nil, err
	}
	return mat.NewDense(labels.Rows, labels.Cols, values), nil
}

// loadTruth reads what m should predict at x, or returns nil if that is not
// given. Values come in the order of the model's outputs, and labels are spelled
// as its classes are.
func loadTruth[T form.Float](e *env, c *predictCommand, x *points[T], m *ridge.Model[T]) (*ridge.Targets, error) {
	given, err := loadLabels(e, c.Targets, &c.inputFlags, x)
	if given == nil {
		return nil, err
	}
	if m.Classes == nil {
		values, err := targetValues(given)
		if err == nil && given.Cols != m.Outputs() {
			err = fault.Input("the targets have %d columns, but the model predicts %d", given.Cols, m.Outputs())
		}
		return &ridge.Targets{Values: values}, err
	}
	labels, err := given.Classes()
	if err != nil {
		return nil, err
	}
	var unseen []string
	for i, label := range labels {
		if class, known := classOf(label, m.Classes); known {
			labels[i] = class
		} else {
			unseen = append(unseen, label)
		}
	}
	if unseen != nil {
		e.note("%d of the %d labels, such as %.40q, are no class of the model, and count as wrong", len(unseen), len(labels), unseen[0])
	}
	return &ridge.Targets{Labels: labels}, nil
}

// classOf returns the class with the text of label or, since one file may spell
// as 1.0 what another spells as 1, with its value.
func classOf(label string, classes []string) (class string, known bool) {
	if slices.Contains(classes, label) {
		return label, true
	}
	value, err := strconv.ParseFloat(label, 64)
	if err != nil || !(math.Abs(value) < 1<<53) {
		return "", false
	}
	for _, class := range classes {
		if other, err := strconv.ParseFloat(class, 64); err == nil && other == value {
			return class, true
		}
	}
	return "", false
}
