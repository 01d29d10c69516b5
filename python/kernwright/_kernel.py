"""Calling a kernel. All checks happen once for each layout of arguments; a later call only allocates and launches."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from . import _layout, _native, _runtime, _tune
from ._array import Array
from ._runtime import Resolution, state
from ._signature import Signature, spell_variant

_NUMBER, _OPTION, _ARRAY, _KIND_BITS = 1, 2, 3, 2  # as in python/arrays.c

# One way to write a call, with so many positional arguments and then certain keywords: the layouts seen so far, a
# byte for each value's kind, and how to learn another layout.
_Form = tuple[dict[bytes, object], bytes, Callable[[tuple[Any, ...]], _layout.Recipe]]


class Kernel:
    """Takes its inputs and scalars in declared order or by name, and returns its outputs: one array, or a tuple.

    Optional arguments, outputs to write into, dimensions that no array shows, and `variant` are passed by name.
    """

    def __init__(self, name_or_path: str | os.PathLike[str]) -> None:
        name = os.fspath(name_or_path)
        self._source = os.path.abspath(name) if "/" in name or "." in name else name
        self._signature = Signature(_native.signature(_runtime.handle(), os.fsencode(self._source)))
        self._forms: dict[tuple[Any, ...], _Form] = {}

    def __repr__(self) -> str:
        return f"<kernwright.Kernel {self._signature.name}({', '.join(self._signature.positional)})>"

    def __getstate__(self) -> dict[str, Any]:
        """Loaded code belongs to one process, so a pickle holds the name or path, and unpickling loads that."""
        return {name: value for name, value in vars(self).items() if name not in ("_signature", "_forms")}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        vars(self).update(saved)
        Kernel.__init__(self, self._source)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Kernel":
        """Like a function, it is its own copy: it holds nothing that one caller could change for another."""
        return self

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        layouts, kinds, learn = self._forms.get((len(args), *kwargs)) or self._add_form(len(args), list(kwargs))
        return _native.run(layouts, kinds, learn, (*args, *kwargs.values()) if kwargs else args, state.epoch)

    def resolve(self, /, *args: Any, **kwargs: Any) -> Resolution:
        """What this call would run, loaded and ready. It launches nothing."""
        form = self._add_form(len(args), list(kwargs))
        return _native.rehearse(*form, (*args, *kwargs.values()), state.epoch)

    def tune(
        self,
        /,
        *args: Any,
        reference: Callable[..., Any] | None = None,
        baseline: Callable[..., Any] | Mapping[str, Callable[..., Any]] | None = None,
        inputs: Callable[[dict[str, Any]], Mapping[str, Any]] | None = None,
        budget: str | float | None = None,
        force: bool = False,
        **kwargs: Any,
    ) -> _tune.Tuning:
        """Tunes this call's key on copies of its arguments, and returns the table of finalists.

        `reference` says what is right, and each `baseline` is timed for the table. Both are called as the kernel is.
        `inputs` is given another shape at which finalists are checked, and returns inputs for it by name.
        """
        if any(map(self._signature.is_variant, kwargs)):
            raise TypeError("tuning chooses the variant, so it takes none")
        values = self._name_example(args, kwargs)
        options = ([] if budget is None else [f"--budget={budget}"]) + (["--force"] if force else [])
        return _tune.tune(self._source, self._signature, values, len(args), reference, baseline, inputs, options)

    def check(
        self,
        /,
        *args: Any,
        reference: Callable[..., Any] | None = None,
        inputs: Callable[[dict[str, Any]], Mapping[str, Any]] | None = None,
        dump: str | os.PathLike[str] | None = None,
        **kwargs: Any,
    ) -> None:
        """Gives this call's variant the checks of `tune`, and raises an Error that lists every failure.

        `dump` is a folder for the inputs, the results and the reference's, as .npy files.
        """
        options = [] if dump is None else [f"--dump={os.fspath(dump)}"]
        if self._signature.is_variant("variant") and (variant := kwargs.pop("variant", None)):
            options.append(f"--set={spell_variant(variant)}")
        values = self._name_example(args, kwargs)
        _tune.check(self._source, self._signature, values, len(args), reference, inputs, options)

    def _name_example(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """The tuner reads the script anew, so that must still be this kernel's."""
        self._signature.check_revision(self._source, Kernel(self._source)._signature.revision)
        return dict(zip(self._name_values(len(args), list(kwargs)), (*args, *kwargs.values())))

    def operator(self, /, backward: Callable[..., Mapping[str, Any]] | None = None, **fixed: Any) -> Any:
        """A PyTorch operator that runs this kernel, also under `torch.compile(fullgraph=True)`.

        `backward(saved, *gradients)` finds the arguments and outputs as attributes of `saved`, and returns the inputs'
        gradients by name. `fixed` gives dimensions that no array shows, or a `variant`.
        """
        from ._custom_operator import make  # needs PyTorch

        return make(self, backward, fixed)

    def _add_form(self, count: int, keywords: list[str]) -> _Form:
        names = self._name_values(count, keywords)
        learn = partial(_layout.learn, self._source, self._signature, names)
        return self._forms.setdefault((count, *keywords), ({}, bytes(map(self._kind, names)), learn))

    def _name_values(self, count: int, keywords: list[str]) -> list[str]:
        signature = self._signature
        if count > len(signature.positional):
            raise TypeError(f"{self!r} takes {len(signature.positional)} positional arguments, not {count}")
        names = signature.positional[:count] + keywords
        for name in names:
            if names.count(name) > 1:
                raise TypeError(f'"{name}" is given twice')
            if name not in signature.arguments and name not in signature.dimensions and not signature.is_variant(name):
                known = ", ".join({**signature.arguments, **signature.dimensions})
                raise TypeError(f'{signature.name} has no argument or dimension "{name}" (it has: {known})')
        for name in signature.positional:
            if name not in names and not signature.arguments[name].has_default:
                raise TypeError(f'{self!r} needs "{name}"')
        return names

    def _kind(self, name: str) -> int:
        signature = self._signature
        argument = signature.arguments.get(name)
        if argument is None:
            return _NUMBER if name in signature.run_time else _OPTION
        if argument.role == "scalar":
            return _NUMBER
        run_time_axes = sum(1 << axis for axis, extent in enumerate(argument.extents) if signature.varies(extent))
        return _ARRAY | run_time_axes << _KIND_BITS

    def _outputs_like(self, describe: Callable[[str, Any], Array], /, *args: Any, **kwargs: Any) -> list[Array]:
        """What a call would return, for tensors that have no memory."""
        names = self._name_values(len(args), list(kwargs))
        shape, _, _ = self._signature.infer_call(names, (*args, *kwargs.values()), describe)
        return [self._signature.describe(output, shape) for output in self._signature.outputs(shape)]


def load(name_or_path: str | os.PathLike[str]) -> Kernel:
    """A built-in kernel, a kernel script, or a kernel that the database knows by name."""
    return Kernel(name_or_path)
