"""The clauses of the specification, by their stable names. docs/spec.md gives each in full."""

MUST = {
    "interface": "step returns one array for each parameter, of its shape and dtype",
    "update": "θ moves by -α·m̂/(√v̂ + ε)",
    "moments": "m and v are moving averages of g and g²",
    "bias-correction": "m̂ = m/(1-β₁^t) and v̂ = v/(1-β₂^t)",
    "epsilon": "ε is added to √v̂, as given",
    "decay": "decay takes α·λ·θ off the parameter as it was before the step",
    "zero-decay": "with λ = 0 the results are exactly those of plain Adam",
    "zero-params": "with θ = 0 the result is the bare update, exactly the same for every λ",
    "caller-params": "each step uses the parameters that it is given",
    "learning-rate": "a changed α holds from the next step on",
    "zero-gradient": "a zero gradient is a gradient like any other",
    "gradient-range": "gradients of any size are used as they are",
    "hyperparameter-range": "every β in [0, 1) and every α, ε and λ from 0 up is used as given",
    "accuracy": "each result is one that a correct evaluation in its dtype could give",
    "step-count": "t counts each tensor's steps from 1, however long the run",
    "shapes": "every element of every tensor is updated, whatever the sizes",
    "layouts": "strides do not matter, and nothing outside a view is written",
    "isolation": "no element, tensor or optimizer affects another",
    "read-only-gradients": "gradients are neither changed nor kept",
    "determinism": "the same run gives the same bits",
    "resume": "a saved optimizer resumes bit for bit",
    "groups": "each parameter group uses its own settings",
    "accumulation": "an optimizer that owns its parameters adds up updates below their last digit",
    "stochastic-rounding": "stochastic rounding picks a neighbour, without bias or correlation",
}
SHOULD = {
    "absent-gradients": "a tensor without a gradient is left alone, and its step is not counted",
    "square-overflow": "a gradient whose square overflows still gives the right update",
    "late-steps": "t keeps counting past 2^24",
    "refuse-nonsense": "hyperparameters out of range and lists of different lengths are refused",
    "defaults": "the defaults are α = 1e-3, β = (0.9, 0.999), ε = 1e-8 and λ = 0",
    "low-precision": "16-bit storage does not stall v or lose updates and decay",
}
CLAUSES = MUST | SHOULD
