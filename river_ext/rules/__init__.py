"""What a key's owner knows: `rule` states it, `book` sorts it by key, and `limits` watches."""

from river_ext.rules.book import Rulebook, Terms
from river_ext.rules.rule import Rule

__all__ = ["Rule", "Rulebook", "Terms"]
