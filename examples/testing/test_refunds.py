from support_agent import PAID, support

from sayso.testing import call, scripted


def test_a_director_may_approve_once_finance_has_been_silent_for_days(sayso_harness):
    model = scripted(call("refund", order_id="A1", amount=300), "Your refund is on its way.")
    shop = sayso_harness(support, model=model)
    shop.start("Order A1 arrived broken.")
    request = shop.pending()
    assert request.arguments == {"order_id": "A1", "amount": 300}
    shop.skip("3d")
    shop.approve(request, by="dee")
    assert shop.result().output == "Your refund is on its way."
    assert ("A1", 300) in PAID


def test_nothing_is_paid_if_nobody_answers(sayso_harness):
    # A turn that is a function sees the results of the turn before.
    model = scripted(call("refund", order_id="B2", amount=300), lambda seen: seen.results[0])
    shop = sayso_harness(support, model=model)
    shop.start("Order B2 never came.")
    shop.skip("7d")
    assert "nobody answered" in shop.result().output
    assert ("B2", 300) not in PAID
