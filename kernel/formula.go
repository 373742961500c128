package kernel

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"

	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/form"
)

const maxFormulaLength, maxFormulaNesting = 1000, 32

var (
	operators = map[string]form.Op{
		"+": form.OpAdd, "-": form.OpSub, "*": form.OpMul, "/": form.OpDiv, "^": form.OpPow, "**": form.OpPow,
	}
	functions = map[string]form.Op{
		"exp": form.OpExp, "log": form.OpLog, "sqrt": form.OpSqrt, "abs": form.OpAbs, "tanh": form.OpTanh,
		"sin": form.OpSin, "cos": form.OpCos, "acos": form.OpAcos, "asin": form.OpAsin,
		"min": form.OpMin, "max": form.OpMax,
	}
	leaves = map[string]form.Node{
		"t": {Op: form.OpT}, "r": {Op: form.OpR}, "pi": {Op: form.OpConst, Value: math.Pi},
	}
	// foreign matches what belongs to no formula, though the parser might take
	// it: it reads t//2 as t and a comment.
	foreign = regexp.MustCompile(`[^a-z0-9+\-*/^(),. \t]|//|/\*`)
	// badLiteral matches the parser's words for a number that it cannot read.
	badLiteral = regexp.MustCompile(`literal: .*parsing "(.*)"`)
)

// mistake is an error at a character of a formula, counted from 0.
type mistake struct {
	at   int
	what string
}

func parseFormula(text string) (Kernel, error) {
	if text == "" {
		return Kernel{}, fault.Input("kernel expr needs a formula in t and r, such as expr:tanh(1+t)")
	}
	if n := utf8.RuneCountInString(text); n > maxFormulaLength {
		return Kernel{}, fault.Input("kernel expr: the formula has %d characters, and the limit is %d", n, maxFormulaLength)
	}
	formula, m := readFormula(text)
	if m != nil {
		at := max(0, min(m.at, len(text)))
		return Kernel{}, fault.Input("kernel expr: %s at character %d of %q",
			m.what, at+1, text[max(0, at-40):at]+"▶"+fmt.Sprintf("%.40s", text[at:]))
	}
	return Kernel(form.Wrap(&form.Def{Family: form.Expr, Spec: "expr:" + text, Formula: formula, Scale: 1})), nil
}

func readFormula(text string) (*form.Node, *mistake) {
	if at := foreign.FindStringIndex(text); at != nil {
		return nil, &mistake{at[0], fmt.Sprintf("unexpected %q", text[at[0]:at[1]])}
	}
	if m := checkParentheses(text); m != nil {
		return nil, m
	}
	tree, err := parser.Parse(text)
	if err == nil {
		return convert(tree.Node)
	}
	m := &mistake{what: err.Error()}
	if syntax := new(file.Error); errors.As(err, &syntax) {
		m = &mistake{syntax.From, syntax.Message}
	}
	switch literal := badLiteral.FindStringSubmatch(m.what); {
	case literal != nil: // the parser points at the next token, or at the last character
		start := strings.LastIndex(text[:min(m.at+1, len(text))], literal[1])
		m = &mistake{start, fmt.Sprintf("%.40q is no number in range (write a large one as 1e20)", literal[1])}
	case strings.Contains(m.what, "EOF"):
		m = &mistake{len(text), "the formula ends early"}
	}
	return nil, m
}

func checkParentheses(text string) *mistake {
	var open []int
	for i, c := range text {
		switch {
		case c == '(' && len(open) == maxFormulaNesting:
			return &mistake{i, fmt.Sprintf("parentheses nest past the limit of %d", maxFormulaNesting)}
		case c == '(':
			open = append(open, i)
		case c == ')' && len(open) == 0:
			return &mistake{i, "nothing opens the parenthesis"}
		case c == ')':
			open = open[:len(open)-1]
		}
	}
	if len(open) > 0 {
		return &mistake{open[len(open)-1], "nothing closes the parenthesis"}
	}
	return nil
}

func convert(node ast.Node) (*form.Node, *mistake) {
	at := node.Location().From
	switch n := node.(type) {
	case *ast.IntegerNode:
		return &form.Node{Op: form.OpConst, Value: float64(n.Value)}, nil
	case *ast.FloatNode:
		return &form.Node{Op: form.OpConst, Value: n.Value}, nil
	case *ast.IdentifierNode:
		if leaf, ok := leaves[n.Value]; ok {
			return &leaf, nil
		}
		if _, ok := functions[n.Value]; ok {
			return nil, &mistake{at, n.Value + " needs an argument in parentheses"}
		}
		return nil, &mistake{at, fmt.Sprintf("unknown name %q (the names are t, r and pi)", n.Value)}
	case *ast.UnaryNode:
		switch n.Operator {
		case "+":
			return convert(n.Node)
		case "-":
			return combine(form.OpNeg, at, n.Node)
		}
	case *ast.BinaryNode:
		if op, ok := operators[n.Operator]; ok {
			return combine(op, at, n.Left, n.Right)
		}
	case *ast.BuiltinNode:
		return call(n.Name, at, n.Arguments)
	case *ast.CallNode:
		if callee, ok := n.Callee.(*ast.IdentifierNode); ok {
			return call(callee.Value, callee.Location().From, n.Arguments)
		}
	}
	return nil, &mistake{at, "this is not arithmetic"}
}

func call(name string, at int, arguments []ast.Node) (*form.Node, *mistake) {
	op, ok := functions[name]
	switch {
	case !ok:
		return nil, &mistake{at, fmt.Sprintf("unknown function %q", name)}
	case op == form.OpMin || op == form.OpMax:
		if len(arguments) != 2 {
			return nil, &mistake{at, name + " takes two arguments"}
		}
	case len(arguments) != 1:
		return nil, &mistake{at, name + " takes one argument"}
	}
	return combine(op, at, arguments...)
}

func combine(op form.Op, at int, operands ...ast.Node) (*form.Node, *mistake) {
	var converted [2]*form.Node
	for i, operand := range operands {
		var m *mistake
		if converted[i], m = convert(operand); m != nil {
			return nil, m
		}
	}
	node := &form.Node{Op: op, A: converted[0], B: converted[1]}
	if v, ok := node.Constant(); ok && !finite.allows(v) {
		return nil, &mistake{at, "a constant has no finite value"}
	}
	return node, nil
}
