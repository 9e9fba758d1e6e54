"""A mypy plugin: `result.get("key")` and `"key" in result` must name a key of the TypedDict.

By itself mypy allows any key in those two, so renaming an optional field would pass unnoticed.
"""

from functools import partial

from mypy.nodes import StrExpr
from mypy.plugin import Plugin
from mypy.plugins.default import DefaultPlugin
from mypy.types import TypedDictType, get_proper_type


def _check_key(usual_hook, context):
    fields = get_proper_type(context.type)
    key = context.args[0][0] if context.args and context.args[0] else None
    # On a final TypedDict, `in` is how the members of a union are told apart.
    is_checked = isinstance(fields, TypedDictType) and not fields.fallback.type.is_final
    if is_checked and isinstance(key, StrExpr) and key.value not in fields.items:
        # mypy hides the errors of `__contains__`, in order to try iteration next.
        name, errors = fields.fallback.type.name, context.api.msg.errors
        hiders, errors._watchers = errors._watchers, []
        context.api.fail(f'TypedDict "{name}" has no key "{key.value}"', context.context)
        errors._watchers = hiders
    return usual_hook(context) if usual_hook else context.default_return_type


class _Keys(Plugin):
    def get_method_hook(self, fullname):
        if not fullname.endswith((".get", ".__contains__")):
            return None
        return partial(_check_key, DefaultPlugin(self.options).get_method_hook(fullname))


def plugin(version):
    return _Keys
