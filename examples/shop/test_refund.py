import json

import pytest
import shop


def find_order(order_id):
    return json.dumps({"status": "delivered"})


@pytest.mark.trials(times=10, min_pass=0.8, tape="ticket-4711.tape.jsonl", stubs={"find_order": find_order})
def test_it_looks_before_it_refunds(trial):
    trial.run(shop.clerk)

    assert trial.task.called("find_order", "refund")
