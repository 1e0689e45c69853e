"""The door of polls and subscriptions. An external trigger needs none: it arrives at the HTTP door."""
