"""The right values are not enough: a tensor must also be read, and in the right place.

`order.audit` runs each audit over the claims, and they record what they find in one `Findings`. A `Fault` makes a
claim fail, and a doubt says what could not be confirmed. A claim that is `settled` is known to be in its own place.
`rivals` judges those that are not.
"""
