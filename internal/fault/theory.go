package fault

// Kinds of ErrInput for which the command names a flag.
var (
	ErrOffDomain = Input("a point is off the unit sphere or ball")
	ErrNoDegree  = Input("there is no default degree")
)
