import json
import time

import pytest
from gidgethub.aiohttp import GitHubAPI
from gidgethub.apps import get_installation_access_token
from yarl import URL


@pytest.mark.parametrize(("claim", "offset"), [("exp", -5), ("exp", 900), ("iat", 300), ("iss", 0)])
async def test_a_bad_jwt_is_refused(anonymous, claim, offset):
    value = "1" if claim == "iss" else int(time.time()) + offset

    assert (await anonymous.as_app(**{claim: value})("GET /app")).status == 401


async def test_jwts_and_tokens_work_only_on_their_own_routes(app, api):
    assert (await app("GET /app")).json["slug"] == "wheelgate"
    assert (await app.using(app.token[:-8] + "A" * 8)("GET /app")).status == 401
    assert (await api("GET /app")).status == 401
    assert (await app("GET pulls")).status == 401


async def test_a_token_expires_after_an_hour_or_on_demand(github, repo, api, clock):
    clock.now += 3599
    assert (await api("GET pulls")).status == 200
    clock.now += 1
    assert (await api("GET pulls")).status == 401

    fresh = await api.as_installation(repo)
    github.tokens.expire()
    assert (await fresh("GET pulls")).status == 401


async def test_other_repositories_can_be_read_only_when_public(github, api, app, anonymous):
    github.add_repository("pytorch/pytorch", installed=False)
    secret = github.add_repository("other/secret")
    secret.private = True
    secret.add_collaborator("ada", "read")
    ada = api.using(github.user_token("ada"))

    for client, private_status in ((api, 404), (anonymous, 404), (ada, 200)):
        assert (await client("GET /repos/pytorch/pytorch")).status == 200
        assert (await client("GET /repos/other/secret")).status == private_status
    for client, status in ((api, 403), (anonymous, 401)):
        assert (await client("POST /repos/pytorch/pytorch/issues", {"title": "x"})).status == status
    assert (await app("GET /repos/pytorch/pytorch/installation")).status == 404


async def test_commenting_needs_the_permission_for_that_kind_of_thread(github, repo, api):
    del github.permissions["issues"]
    narrow = await api.as_installation(repo)
    repo.open_pull()
    repo.open_issue()

    assert (await narrow("POST issues/1/comments", {"body": "Hi"})).status == 201
    assert (await narrow("POST issues/2/comments", {"body": "Hi"})).status == 403


@pytest.mark.parametrize(
    ("role", "permission"), [("admin", "admin"), ("maintain", "write"), ("triage", "read")]
)
async def test_roles_map_to_permissions(repo, api, role, permission):
    repo.add_collaborator("Ada", role)

    answer = (await api("GET collaborators/ada/permission")).json
    assert (answer["role_name"], answer["permission"]) == (role, permission)
    assert (await api("GET collaborators/eve/permission")).json["permission"] == "read"


async def test_a_304_is_free_and_etags_belong_to_a_token(github, repo, api):
    first = await api("GET git/matching-refs/heads/")
    condition = {"If-None-Match": first.headers["ETag"]}
    second = await api("GET git/matching-refs/heads/", headers=condition)

    assert (second.status, second.headers["X-RateLimit-Remaining"]) == (304, "4999")
    assert [call.counted for call in github.calls] == [False, True, False]
    other = await api.as_installation(repo)
    assert (await other("GET git/matching-refs/heads/", headers=condition)).status == 200
    repo.push()
    assert (await api("GET git/matching-refs/heads/", headers=condition)).status == 200


async def test_the_hourly_quota_runs_out_and_returns(github, repo, anonymous, clock):
    for _ in range(60):
        assert (await anonymous("GET pulls")).status == 200
    refused = await anonymous("GET pulls")

    assert (refused.status, refused.headers["X-RateLimit-Remaining"]) == (403, "0")
    clock.now = int(refused.headers["X-RateLimit-Reset"])
    assert (await anonymous("GET pulls")).status == 200


async def test_only_eighty_things_can_be_created_in_a_minute(github, api, clock):
    github.limits.secondary = True
    replies = [await api("POST issues", {"title": "x"}) for _ in range(81)]

    assert [reply.status for reply in replies] == [201] * 80 + [403]
    clock.now += int(replies[-1].headers["Retry-After"])
    assert (await api("POST issues", {"title": "x"})).status == 201


async def test_an_app_manifest_code_can_be_exchanged_for_credentials_only_once(github, anonymous):
    manifest = {
        "url": github.url,
        "redirect_url": f"{github.url}/done",
        "default_permissions": {"checks": "write"},
    }
    form = await anonymous(
        "POST /organizations/acme/settings/apps/new?state=s1",
        data={"manifest": json.dumps(manifest)},
    )
    query = URL(form.headers["Location"]).query
    convert = f"POST /app-manifests/{query['code']}/conversions"
    created = (await anonymous(convert)).json

    assert query["state"] == "s1"
    assert created["pem"] == github.private_key
    assert created["permissions"] == {"metadata": "read", "checks": "write"}
    assert (await anonymous(convert)).status == 404
    assert (await anonymous("POST /settings/apps/new", data={"manifest": "{"})).status == 422


async def test_gidgethub_can_authenticate_and_paginate(github, repo, anonymous):
    client = GitHubAPI(anonymous.session, "test", base_url=github.url)
    grant = await get_installation_access_token(
        client,
        installation_id=str(repo.installation_id),
        app_id=str(github.app_id),
        private_key=github.private_key,
    )
    for _ in range(31):
        repo.open_issue()

    issues = client.getiter("/repos/acme/wheels/issues", oauth_token=grant["token"])
    assert [issue["number"] async for issue in issues] == list(range(31, 0, -1))
    assert client.rate_limit.remaining == 4998
