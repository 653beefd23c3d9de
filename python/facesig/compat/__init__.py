"""Other libraries' interfaces over facesig's core. Each follows its original's rules, not ours."""

from facesig.errors import FacesigError


class NotCoveredError(FacesigError, AttributeError, NotImplementedError):
    """The original library has this, but its adapter has not. `hasattr` gives False for it."""
