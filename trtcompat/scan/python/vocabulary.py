"""Tell from the words of some Python, without parsing it, whether the evaluator could find TensorRT in it."""

import re
from collections import defaultdict
from collections.abc import Iterable

from trtcompat.catalog.milestones import NAMES_BEFORE_THE_CATALOG
from trtcompat.scan.python import idioms
from trtcompat.scan.python.members import CLASS_NAME
from trtcompat.scan.python.telling_names import MODULE_NAMES, is_version_flag
from trtcompat.scan.receivers import Rarity, hinted, rarity
from trtcompat.scan.upgrade import Api

__all__ = ["Vocabulary"]

_RECEIVER = re.compile(rb"\b\w+$")
_NOT_PROSE = rb"\b(?!-[a-z]| (?!(?:as|import|is|if|else|and|or|in|for|not)\b)[a-z])"
_MODULE_PATTERNS = (
    re.compile(rb"trt(?:(?<![\w\"'/-]trt)|(?<=_trt)(?<!\w_trt))" + _NOT_PROSE),
    re.compile(
        rb"tensorrt(?:(?<![\w\"'/-]tensorrt)(?:_lean|_dispatch|_rtx)?(?:_bindings)?%s|[\"',\s<>=!~(]+\d)" % _NOT_PROSE
    ),
    re.compile(rb"version\(\s*[\"']tensorrt"),
    re.compile(rb"importlib(?:[._]| import [^\n]*)metadata"),
)
"""TensorRT's module as an identifier, or in a string with a version. A bare string is usually a backend's name."""
_LOADS_BY_NAME = re.compile(
    rb" (?:\w*_import|import_module|__import__|importorskip|get_distribution|_*ModuleProxy|_*load_module"
    rb"|_*(?:[lL]azy|[dD]eferred)_?(?:[mM]od|[iI]mp|[pP]roxy|[lL]oad|\b)\w*) "
)
_NAMING = re.compile(rb" (\w*?[tTrR][rR][tT]\w*)")
_ALWAYS_GUESSED = {b"precision", b"dynamic_range"}
_ROLE = re.compile(
    rb"(?i:engine|builder|context|network|refitter|runtime|inspector|trt)[^\s.,(=]*(?:\(\))?$|self\.\w+$"
)
"""A receiver on which even an everyday member may be taken for TensorRT's."""


class Vocabulary:
    """Each test takes the text and the set of its words."""

    def __init__(self, api: Api) -> None:
        self._api = api
        deprecated = {key for key, symbol in api.new.items() if symbol.deprecated}
        changed = {key.rpartition(".")[2] for key in (*api.missing, *api.reshaped, *deprecated, *idioms.MASKS)}
        members = {name: rarity(name) for name in api.owners}
        self._telling = _encoded(filter(CLASS_NAME.fullmatch, api.ever))
        """The words that are enough alone."""
        rare = {name for name, rare in members.items() if rare is Rarity.UNIQUE or (rare and name in changed)}
        self._telling_members = _encoded({*rare, *NAMES_BEFORE_THE_CATALOG})
        """Those that are enough as an attribute or a string. As a keyword argument they are someone else's."""
        self._weak = _encoded(name for name, rare in members.items() if rare)
        """Members such as `get_layer`, which only suggest TensorRT."""
        self._changed = _encoded(changed & members.keys())
        """The members that can give a finding. Some, such as `precision`, are in every project."""
        self._modules = _encoded(MODULE_NAMES)

    def fits_other_code(self, text: bytes, words: set[bytes]) -> bool:
        """For a file that does not name TensorRT, where it takes more to guess that an object is TensorRT's."""
        return (
            self._tells(text, words)
            or not words.isdisjoint(self._modules)
            or (not words.isdisjoint(self._changed) and self._suggests_tensorrt(text, words & self._weak))
        )

    def fits(self, text: bytes, words: set[bytes]) -> bool:
        """For a file that names TensorRT somewhere, or for one function of any file."""
        if self._tells(text, words) or any(b".%s" % word in text for word in words & self._weak):
            return True
        if any(pattern.search(text) for pattern in _MODULE_PATTERNS) or b"sys.modules" in text:
            return True
        joined = b" %s " % b" ".join(words)
        flags = (word for word in _NAMING.findall(joined) if is_version_flag(word.decode()))
        if _LOADS_BY_NAME.search(joined) or any(text.count(word) > text.count(b'"%s"' % word) for word in flags):
            return True
        return any(_may_be_guessed(text, member) for member in words & self._changed)

    def _tells(self, text: bytes, words: set[bytes]) -> bool:
        members = words & self._telling_members
        spelled = (start + member for member in members for start in (b".", b'"', b"'", b"def "))
        return not words.isdisjoint(self._telling) or any(one in text for one in spelled)

    def _suggests_tensorrt(self, text: bytes, members: set[bytes]) -> bool:
        """Whether one of the members is used on a receiver that is named like its class, or two on one receiver."""
        used: dict[bytes, set[bytes]] = defaultdict(set)
        for member in members:
            for use in re.finditer(rb"\.%s\b|attr\([^\n]*[\"']%s[\"']" % (member, member), text):
                receiver = _RECEIVER.search(text, max(0, use.start() - 80), use.start())
                if receiver is None or use[0].startswith(b"attr"):
                    return True  # Its name takes a parser to find.
                used[receiver[0]].add(member)
                if hinted(self._api, receiver[0].decode(), self._api.owners[member.decode()]):
                    return True
        # What a class has on `self` is its own, unless it derives from TensorRT, which takes a telling word.
        return any(len(names) > 1 for receiver, names in used.items() if receiver != b"self")


def _may_be_guessed(text: bytes, member: bytes) -> bool:
    if b"attr(" in text and (b'"%s"' % member in text or b"'%s'" % member in text):
        return True
    uses = (use.start() for use in re.finditer(rb"\.%s\b" % member, text))
    return any(member in _ALWAYS_GUESSED or _ROLE.search(text, max(0, use - 60), use) for use in uses)


def _encoded(names: Iterable[str]) -> set[bytes]:
    return {name.encode() for name in names}
