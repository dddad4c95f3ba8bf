"""What a check may need of an adapter, and what it says where that is missing."""

from adam_conformance.adapter import Ability, Trait

# A check needs an ability to be there, and a trait not to be.
Need = Ability | Trait
_METHODS = {
    Ability.SET_LR, Ability.GET_STATE, Ability.SET_STATE, Ability.SAVE, Ability.LOAD, Ability.ADD_GROUP,
    Ability.SET_BETAS, Ability.SCALED_STEP, Ability.SAVE_IN_MEMORY, Ability.BEGIN_UPDATE, Ability.SHARDS,
}  # fmt: skip
WHY_UNMET: dict[Need, str] = {
    Ability.SET_LR: "it offers no way to change α (set_lr)",
    Ability.GET_STATE: "it offers no access to m, v and t (get_state)",
    Ability.SET_STATE: "it offers no way to set m, v and t (set_state)",
    Ability.SAVE: "it offers no checkpoints (save)",
    Ability.LOAD: "it offers no checkpoints (load)",
    Ability.ADD_GROUP: "it offers no parameter groups (add_group)",
    Ability.SAVES_SETTINGS: "it offers no settings in its checkpoints (saves_settings)",
    Ability.ABSENT_GRADIENTS: "it offers no absent gradients (absent_gradients)",
    Ability.SET_BETAS: "it offers no way to change β (set_betas)",
    Ability.SCALED_STEP: "it offers no loss scaling (scaled_step)",
    Ability.MIXED_DTYPES: "it offers no lists of several dtypes (mixed_dtypes)",
    Ability.EMPTY_GROUPS: "it offers no empty groups (empty_groups)",
    Ability.DEFAULT_DTYPE: "it offers no global default dtype (takes_default_dtype)",
    Ability.ARRAY_SETTINGS: "it offers no settings as arrays (array_settings)",
    Ability.COMPLEX_PARAMS: "it offers no complex parameters (complex_params)",
    Ability.STARTS_EMPTY: "its first group cannot be empty",
    Ability.SCHEDULER: "no torch scheduler takes it",
    Ability.SAVE_IN_MEMORY: "it has no state_dict",
    Ability.BEGIN_UPDATE: "it does not accumulate gradients",
    Ability.QUANTISED: "its quantiser is not known to be right",
    Ability.SHARDS: "it is not sharded",
    Trait.OWNS_PARAMS: "the optimizer owns its parameters",
    Trait.COPIES_ARRAYS: "the arrays are copied on their way to the implementation",
    Trait.NO_NEGATIVE_STRIDES: "its arrays cannot have negative strides",
    Trait.IGNORES_SHAPES: "the implementation is given sizes, not shapes",
    Trait.COMPILES_PER_SHAPE: "each shape costs a compilation, so a sample was run; --adam-depth=deep runs all",
    Trait.PAIRS_ARGUMENTS: "the suite pairs gradients with parameters before the implementation sees them",
}


def features_of(adapter: object) -> set[Need]:
    shown = {name: getattr(adapter, name, None) for name in (*Ability, *Trait)}
    return {name for name, value in shown.items() if (callable(value) if name in _METHODS else value is True)}
