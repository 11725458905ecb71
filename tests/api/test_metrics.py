"""Who may scrape the metrics."""

import httpx2


async def test_metrics_need_a_token_unless_the_scrape_is_direct_and_private(api):
    api.runtime.settings = api.settings.model_copy(update={"public_url": "https://sayso.test"})
    token = {"Authorization": f"Bearer {await api.token('backend')}"}

    async def scrape(peer, headers):
        transport = httpx2.ASGITransport(api.app, client=(peer, 1234))
        async with httpx2.AsyncClient(transport=transport, base_url="http://api:8000") as http:
            return (await http.get("/metrics", headers=headers)).status_code

    for peer in ("127.0.0.1", "::1", "10.1.2.3", "100.64.0.9", "::ffff:192.168.0.2", "fd00::2"):
        assert await scrape(peer, {}) == 200
    assert await scrape("10.1.2.3", {"Host": "sayso.test:8000"}) == 200
    proxied = [
        {"X-Forwarded-For": "10.0.0.1"},
        {"Forwarded": "for=192.0.2.1"},
        {"X-Real-IP": "192.0.2.1"},
        {"X-Forwarded-Proto": "https"},
        {"Host": "Sayso.test"},
    ]
    for peer, headers in [("8.8.8.8", {}), *(("127.0.0.1", each) for each in proxied)]:
        assert (await scrape(peer, headers), await scrape(peer, headers | token)) == (401, 200)
