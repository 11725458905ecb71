"""What `sayso away` says of an absence."""

from datetime import datetime, timedelta

from tests.support.terminal import publish


async def test_it_gives_the_last_day_back_and_warns_of_a_deputy_who_is_away(
    cli, sayso, shop, tmp_path
):
    await publish(await sayso(shop.agent(), delegation=True), tmp_path)
    day = datetime.now().astimezone().date() + timedelta(days=1)
    said = f"cy stands in for ben until the end of {day.day} {day:%b %Y}.\n"
    assert (await cli("away", "--as", "ben", "--to", "cy", "--until", str(day))).out == said
    await cli("away", "--as", "cy", "--to", "dee", "--until", "2w")
    warned = (await cli("away", "--as", "ben")).out
    assert warned == f"{said}Your deputy, cy, is away too, and nobody else stands in.\n"
