"""The one error that the command shows without a traceback."""

import click


class UserError(click.ClickException):
    """Something that the user can put right. The message says how."""
