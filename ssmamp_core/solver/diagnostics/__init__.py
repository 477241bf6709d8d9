"""Checks of model fit, the variance that they add, and the message that reports them.

`validity` checks message passing against its assumptions, and `variance` widens error bars.
`residual` has the tests of the noise model, which `findings` applies. `caveats` lists errors that
y cannot rule out, and `report` builds the status and the message.
"""
