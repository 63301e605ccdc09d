"""What `wheelgate serve` says when it cannot start."""


async def test_a_port_in_use_gives_a_one_line_error(idle_world):
    taken = idle_world.index_url.rstrip("/").rpartition(":")[2]

    status, output = await idle_world.wheelgate("serve", PORT=taken)

    assert (status, output.count("\n"), "Cannot listen on" in output) == (1, 1, True)


async def test_a_malformed_api_root_gives_a_one_line_error(idle_world):
    status, output = await idle_world.wheelgate("serve", WHEELGATE_GITHUB_URL="http://[")

    assert (status, output.count("\n"), "must be an API root" in output) == (2, 1, True)
