"""Why a claim fails. A diagnosis is a claim too: it is stated only if every element bears it out."""
