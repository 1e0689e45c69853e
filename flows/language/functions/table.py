"""Every function, by group and by name."""

from flows.language.functions.chance import CHANCE_FUNCTIONS
from flows.language.functions.dated import DATED_FUNCTIONS
from flows.language.functions.dates import DATE_FUNCTIONS
from flows.language.functions.declaration import Function
from flows.language.functions.formats import FORMAT_FUNCTIONS
from flows.language.functions.lists import LIST_FUNCTIONS
from flows.language.functions.numbers import NUMBER_FUNCTIONS
from flows.language.functions.objects import OBJECT_FUNCTIONS
from flows.language.functions.texts import TEXT_FUNCTIONS

GROUPS: dict[str, list[Function]] = {
    "Text": TEXT_FUNCTIONS,
    "Numbers": NUMBER_FUNCTIONS,
    "Lists": LIST_FUNCTIONS,
    "Objects": OBJECT_FUNCTIONS,
    "Formats and digests": FORMAT_FUNCTIONS,
    "Dates": DATE_FUNCTIONS,
    "Ids and chance": CHANCE_FUNCTIONS,
    "Dated properties": DATED_FUNCTIONS,
}
FUNCTIONS: dict[str, Function] = {function.name: function for group in GROUPS.values() for function in group}
