"""What a model call cost.

A `ModelRecord` comes in, with the reply and usage of each HTTP attempt. A `Bill` goes out, with the billed tokens,
the cost in US dollars, and whether that cost is complete, partial or unknown. A cost that cannot be known is `None`,
never 0 or a guess.

- `billing.py` decides which usage was billed, across retries, refusals and fallbacks. Read its `bill` first.
- `prices.py` turns usage into dollars. It applies the user's own rates, batch discounts and regional premiums.
- `catalogue.py` looks up list prices in the `genai-prices` library, under the ids that gateways and clouds use.

A "rate" is the price of a million tokens of one kind, and a "tariff" is all the rates of one model.
"""
