"""OpenAI's routes of `python -m tensorkiln serve`, through OpenAI's own client."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from checkpoints import config_of, write_checkpoint, write_tokenizer
from servers import COMMAND, serving

tensorkiln = pytest.importorskip("tensorkiln")
openai = pytest.importorskip("openai")
# The client calls the route for completions deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated")

CONTEXT = 4096
CONFIG = config_of("mistral", tie_word_embeddings=False, vocab_size=258, max_position_embeddings=CONTEXT)
MESSAGES = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Grüße"}]
CHAT = "/v1/chat/completions"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_tokenizer(write_checkpoint(tmp_path_factory.mktemp("served") / "tiny-1.5", CONFIG))


@pytest.fixture(scope="module")
def generator(folder):
    return tensorkiln.Generator(folder, backend="cpu")


@pytest.fixture(scope="module")
def server(folder, generator, tmp_path_factory):
    """The second model is the same as a plan, whose tokenizer's folder names an end token."""
    ending = write_tokenizer(tmp_path_factory.mktemp("ending"))
    (ending / "config.json").write_text(json.dumps({"eos_token_id": generator.generate([1, 2], max_tokens=1)}))
    generator.engine.save(ending / "ending.plan")
    with serving(folder, ending / "ending.plan", "--tokenizer", ending) as running:
        yield running


@pytest.fixture
def client(server):
    with openai.OpenAI(base_url=f"http://{server.address}/v1", api_key="none", max_retries=0) as opened:
        yield opened


def test_the_models_are_listed(client):
    assert [each.id for each in client.models.list()] == ["tiny-1.5", "ending"]
    assert client.models.retrieve("ending").owned_by == "kiln"
    with pytest.raises(openai.NotFoundError, match="no language model 'other'"):
        client.completions.create(model="other", prompt="a")


def test_chat_gives_what_the_generator_does_whole_or_streamed(client, generator):
    expected = generator.generate(MESSAGES, max_tokens=30, temperature=0.8, top_p=0.9, seed=5)
    asked = {"model": "tiny-1.5", "max_completion_tokens": 30, "temperature": 0.8, "top_p": 0.9, "seed": 5}
    whole = client.chat.completions.create(messages=MESSAGES, frequency_penalty=0, **asked)
    assert (whole.choices[0].message.content, whole.choices[0].finish_reason) == (expected, "length")
    assert (whole.usage.prompt_tokens, whole.usage.completion_tokens) == (len(generator.tokenizer.encode(MESSAGES)), 30)

    parts = [MESSAGES[0] | {"role": "developer"}, {"role": "user", "content": [{"type": "text", "text": "Grüße"}]}]
    usage = {"include_usage": True}
    *chunks, last = client.chat.completions.create(messages=parts, stream=True, stream_options=usage, **asked)
    assert len(chunks) > 5 and "".join(each.choices[0].delta.content for each in chunks) == expected
    assert chunks[0].choices[0].delta.role == "assistant" and last.usage == whole.usage
    assert [each.choices[0].finish_reason for each in chunks] == [None] * (len(chunks) - 1) + ["length"]


def test_completions_of_several_prompts_and_choices(client, generator):
    expected = generator.generate(["ab", "ab", "c", "c"], max_tokens=16, temperature=1, seed=[7, 8, 7, 8])
    answer = client.completions.create(model="tiny-1.5", prompt=["ab", "c"], n=2, seed=7)
    assert [each.text for each in answer.choices] == expected and len(set(expected)) == 4
    assert (answer.usage.prompt_tokens, answer.usage.completion_tokens) == (5, 64)


def test_a_top_p_of_zero_takes_the_likeliest_and_neutral_values_pass(client, generator):
    neutral = {"min_p": 0, "modalities": ["text"], "repetition_penalty": 1.0, "top_logprobs": 0}
    answer = client.chat.completions.create(
        model="tiny-1.5", messages=MESSAGES, max_tokens=9, top_p=0, extra_body=neutral
    )
    assert answer.choices[0].message.content == generator.generate(MESSAGES, max_tokens=9)


def test_a_stop_string_and_an_end_token_end_the_text(client, generator):
    text = generator.generate("ab", max_tokens=60)
    stop = next(letter for letter in text[10:] if letter.isascii() and text.index(letter) >= 10)
    chunks = [
        *client.completions.create(model="tiny-1.5", prompt="ab", max_tokens=60, temperature=0, stop=stop, stream=True)
    ]
    assert "".join(each.choices[0].text for each in chunks) == text.partition(stop)[0]
    assert chunks[-1].choices[0].finish_reason == "stop"
    ended = client.completions.create(model="ending", prompt=[1, 2], temperature=0)
    assert (ended.choices[0].finish_reason, ended.usage.completion_tokens) == ("stop", 1)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"messages": []}, "is empty"),
        ({"messages": [{"role": "user"}]}, "'content' must be given"),
        ({"messages": [{"role": "tool", "content": "a"}]}, "tools are not supported"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "only hold text"),
        ({"messages": [{"role": "user", "content": "\ud800"}]}, "surrogates"),
        ({"messages": [{"role": "user", "content": "a" * CONTEXT}]}, "can never fit"),
        ({"messages": [{"role": "user", "content": "a" * 40 * CONTEXT}]}, "characters cannot fit"),
        ({"max_tokens": CONTEXT, "stream": True}, "can never fit"),
        ({"max_tokens": 0}, "at least 1"),
        ({"max_tokens": 10**30}, "out of range"),
        ({"temperature": -1}, "at least 0"),
        ({"temperature": "hot"}, "'temperature' must be a number"),
        ({"n": 0}, "1 to 128"),
        ({"stop": [""]}, "'stop'"),
        ({"presence_penalty": 0.5}, "'presence_penalty' is not supported"),
        ({"logprobs": True}, "'logprobs' is not supported"),
    ],
)
def test_a_bad_request_is_told_why(server, changes, cause):
    status, text = server.ask(CHAT, {"model": "tiny-1.5", "messages": MESSAGES} | changes)
    assert status == 400 and cause in json.loads(text)["error"]["message"]


def test_many_clients_share_steps_and_get_their_own_text(server, client, generator):
    prompts = [f"{number}" * number for number in range(1, 25)]

    def complete(prompt):
        return client.completions.create(model="tiny-1.5", prompt=prompt, max_tokens=40, temperature=0).choices[0].text

    steps = server.metric("kiln_batch_requests_count")
    with ThreadPoolExecutor(len(prompts)) as pool:
        assert [*pool.map(complete, prompts)] == [generator.generate(each, max_tokens=40) for each in prompts]
    assert server.metric("kiln_batch_requests_count") - steps < 40 * len(prompts)


@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_client_that_leaves_frees_its_sequences(server, client, is_streamed):
    body = json.dumps({"model": "tiny-1.5", "messages": MESSAGES, "n": 128, "stream": is_streamed})
    with server.start_request(CHAT, body):
        server.await_queue(1)
    server.await_queue(0)
    client.completions.create(model="tiny-1.5", prompt="a")
    tokens = server.metric("kiln_batch_requests_sum")
    client.completions.create(model="tiny-1.5", prompt="a", max_tokens=20)
    assert server.metric("kiln_batch_requests_sum") - tokens == 20 and tokens < 128 * CONTEXT / 2


def test_a_key_guards_the_routes(folder):
    with serving(folder, KILN_API_KEY="secret") as server:
        address = f"http://{server.address}/v1"
        assert openai.OpenAI(base_url=address, api_key="secret").models.list().data
        assert [server.ask("/v1/models")[0], server.ask(CHAT, {})[0], server.ask("/v1/completions", {})[0]] == [401] * 3


def test_a_plan_without_a_tokenizer_fails_the_start(generator, tmp_path):
    generator.engine.save(tmp_path / "model.plan")
    done = subprocess.run([*COMMAND, tmp_path / "model.plan"], capture_output=True, text=True)
    assert done.returncode == 1 and "holds no tokenizer" in done.stderr
