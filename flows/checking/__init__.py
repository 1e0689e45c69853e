"""The checks that flow files must pass, with a database or without, before they are tested or published."""
