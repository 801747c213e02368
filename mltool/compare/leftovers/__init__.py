"""What no claim covers. `kinds` knows what is harmless; `gains` and `losses` judge the rest."""
