"""tensorkiln.Generator, and the C++ generator under it."""

import concurrent.futures
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorkiln
import tokenizers
from checkpoints import config_of, weights_of, write_checkpoint, write_tokenizer
from plain_decoder import plain_logits
from tensorkiln._text import TextStream, Tokenizer

CONFIG = config_of("mistral", tie_word_embeddings=False, vocab_size=258, eos_token_id=257)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_tokenizer(write_checkpoint(tmp_path_factory.mktemp("model"), CONFIG))


@pytest.fixture(scope="module")
def generator(folder):
    return tensorkiln.Generator(folder, effort=0, cache_tokens=4096)


def prompts_of(lengths, seed=0):
    random = np.random.default_rng(seed)
    return [random.integers(0, 256, length).tolist() for length in lengths]


@pytest.mark.parametrize("step_tokens", [None, 7])
def test_greedy_tokens_of_unequal_prompts(generator, step_tokens):
    prompts = prompts_of([1, 16, 45, 15])
    batched = tensorkiln.Generator(generator.engine, step_tokens=step_tokens, cache_tokens=512)
    for prompt, answer in zip(prompts, batched.generate(prompts, max_tokens=20), strict=True):
        logits = plain_logits(CONFIG, weights_of(CONFIG), prompt + answer[:-1])
        assert answer == logits[len(prompt) - 1 :].argmax(-1).tolist()


@pytest.mark.parametrize("seed", range(2))
def test_each_sequence_gives_what_it_gives_alone(generator, seed):
    """Amid arrivals and cancellations, with shared prefixes, in a cache that holds two or three of them."""
    random = np.random.default_rng(seed)
    crowded = tensorkiln.Generator(generator.engine, cache_tokens=160, step_tokens=24)._native
    stems = prompts_of([40, 40], seed)
    requests, answers, cancelled = {}, {}, set()
    while len(requests) < 30 or any(n not in cancelled and len(answers[n]) < r[1] for n, r in requests.items()):
        if len(requests) < 30 and random.random() < 0.3:
            prompt = stems[random.integers(2)][: random.integers(41)] + prompts_of([random.integers(1, 9)], random)[0]
            request = (prompt, int(random.integers(1, 50)), 1.0, 20, 0.9, len(requests), [])
            number = crowded.submit(*request)
            requests[number], answers[number] = request, []
        if requests and random.random() < 0.08 and crowded.cancel(number := int(random.choice(list(requests)))):
            cancelled.add(number)
        for number, token, is_last in crowded.step():
            answers[number].append(token)
            assert number not in cancelled and is_last == (len(answers[number]) == requests[number][1])
    assert cancelled and crowded.available_pages() == 10
    for number, (prompt, most, temperature, top_k, top_p, own_seed, _) in requests.items():
        alone = tensorkiln.Generator(generator.engine, cache_tokens=128).generate(
            prompt, max_tokens=most, temperature=temperature, top_k=top_k, top_p=top_p, seed=own_seed
        )
        assert answers[number] == (alone[: len(answers[number])] if number in cancelled else alone)


def test_equal_prefixes_share_pages(generator):
    native = tensorkiln.Generator(generator.engine, cache_tokens=160, step_tokens=80)._native
    stem = prompts_of([64])[0]
    for last in range(3):
        native.submit([*stem, last], 5, 0.0, 0, 1.0, 0, [])
    assert len(native.step()) == 3 and native.available_pages() == 10 - 4 - 3


@pytest.mark.parametrize(("top_k", "top_p"), [(0, 1), (5, 1), (0, 0.3), (9, 0.6)])
def test_draws_follow_the_distribution(generator, top_k, top_p):
    draws = 3000
    shares = np.exp(plain_logits(CONFIG, weights_of(CONFIG), [7])[0] / 0.5)
    order = np.argsort(-shares)
    shares[order[top_k or len(order) :]] = 0
    shares[order[shares[order].cumsum() - shares[order] >= top_p * shares.sum()]] = 0
    expected = draws * shares / shares.sum()
    drawn = generator.generate(
        [[7]] * draws, max_tokens=1, temperature=0.5, top_k=top_k, top_p=top_p, seed=range(draws)
    )
    counts = np.bincount(np.ravel(drawn), minlength=len(shares))
    assert not counts[expected == 0].any() and (np.abs(counts - expected) <= 4 * np.sqrt(expected) + 3).all()


def test_without_a_seed_the_draws_differ(generator):
    first, second = generator.generate([[7], [7]], max_tokens=30, temperature=2, stop_tokens=[])
    assert first != second


def test_a_stop_token_ends_the_ids(generator):
    answer = generator.generate(np.array([1, 2, 3]), max_tokens=9)
    assert generator.generate([1, 2, 3], max_tokens=9, stop_tokens=[answer[4]]) == answer[: answer.index(answer[4]) + 1]


@pytest.mark.parametrize(
    ("prompt", "keywords", "cause"),
    [
        ([1, 258], {}, "the token id 258 at position 1 is out of range: the vocabulary has 258"),
        ([-1], {}, "the token id -1 at position 0"),
        ([2**40], {}, f"the token id {2**40} is out of range"),
        ([], {}, "the prompt is empty"),
        ([1] * 200, {"max_tokens": 57}, "can never fit: the model's context holds 256"),
        ([1], {"max_tokens": 0}, "at least 1"),
        ([1], {"temperature": float("nan")}, "the temperature"),
        ([1], {"top_p": 0}, "top-p above 0"),
    ],
)
def test_a_refused_prompt_leaves_nothing_behind(generator, prompt, keywords, cause):
    with pytest.raises(tensorkiln.Error, match=re.escape(cause)):
        generator.generate([[5], prompt], **{"max_tokens": 5} | keywords)
    assert len(generator.generate([5], max_tokens=1)) == 1 and generator._native.available_pages() == 256


def test_logits_of_nan_fail_their_sequence_alone(tmp_path, generator):
    weights = weights_of(CONFIG)
    weights["model.embed_tokens.weight"][256] = np.nan
    damaged = tensorkiln.Generator(write_checkpoint(tmp_path, CONFIG, weights), effort=0, cache_tokens=256)
    sound = damaged.stream([1, 2], max_tokens=4)
    first = next(sound)
    with pytest.raises(tensorkiln.Error, match="logits are NaN"):
        damaged.generate([1, 256], max_tokens=4, temperature=1)
    assert [first, *sound] == generator.generate([1, 2], max_tokens=4)


def test_a_sequence_larger_than_the_cache_is_refused(generator):
    with pytest.raises(tensorkiln.Error, match="the cache holds 32"):
        tensorkiln.Generator(generator.engine, cache_tokens=32).generate([1] * 30, max_tokens=3)


def test_another_kind_of_engine_is_refused(kiln, digits):
    with pytest.raises(tensorkiln.Error, match="not built from the folder of a language model"):
        tensorkiln.Generator(tensorkiln.build(digits, effort=0))


def test_streams_and_threads_share_a_generator(generator):
    prompts = prompts_of([5, 30, 9, 17])
    expected = generator.generate(prompts, max_tokens=25)
    left = generator.stream(prompts[0], max_tokens=200)
    assert next(left) == expected[0][0]
    left.close()
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda prompt: list(generator.stream(prompt, max_tokens=25)), prompts)) == expected
    assert generator._native.available_pages() == 256


def test_text_and_conversations(generator):
    tokenizer, chat = generator.tokenizer, [{"role": "user", "content": "{{ é }}"}]
    forty = {"max_tokens": 40, "stop_tokens": []}
    ids = tokenizer.encode("Good day")
    assert len(ids) == 9 and tokenizer.encode(chat) == tokenizer.encode("user:{{ é }};>")
    expected = [tokenizer.decode(new) for new in generator.generate([ids, tokenizer.encode(chat)], **forty)]
    assert generator.generate(["Good day", chat], **forty) == expected
    assert "".join(generator.stream(chat, **forty)) == expected[1]
    assert generator.generate("Good day", stop=None, **forty) == expected[0]
    stop = expected[0][9:12]
    assert generator.generate("Good day", stop=stop, **forty) == expected[0].split(stop)[0]


@pytest.mark.parametrize("prompt", [b"hi", {"role": "user", "content": "hi"}, None, ["hi", 1]])
def test_what_is_no_prompt_is_refused(generator, prompt):
    with pytest.raises(TypeError, match="a prompt is a str, a list of messages or a list of token ids"):
        generator.generate(prompt, max_tokens=1)


def test_rounding_is_learned_from_text(kiln, folder, generator):
    def plan(calibration):
        return tensorkiln.Generator(folder, effort=0, quantize_weights="int4", calibration=calibration).engine.plan

    text, chat = "Écris un mot. " * 30, [{"role": "user", "content": "hi"}]
    encode = generator.tokenizer.encode
    Path("text.txt").write_text(text, encoding="utf-8-sig")
    assert plan("text.txt") == plan([text]) == plan([encode(text)]) != plan(None)
    assert plan(iter([text, chat])) == plan([encode(text), encode(chat)]) != plan([text])


def test_text_is_held_back_until_it_is_final(generator):
    stream = TextStream(generator.tokenizer, [], ["abc"])
    pieces = [stream.add(token, False) for token in generator.tokenizer.encode("é🙂abxabc")[1:]]
    assert pieces == ["", "é", "", "", "", "🙂", "", "", "abx", "", "", ""] and stream.has_stopped


@pytest.mark.parametrize(
    ("prompt", "answer", "expected"),
    [
        ("窯窯", "窯 a".encode(), "窯 a"),
        ("a🙂\n", b"\n a", "\n a"),
        ("窯窯", "窯窯".encode()[:4], "窯\N{REPLACEMENT CHARACTER}"),
    ],
)
def test_text_goes_on_after_characters_that_are_spelled_in_bytes(tmp_path, prompt, answer, expected):
    """As the tokenizers of Llama 2, Mistral and Gemma spell those that have no token."""
    vocabulary = {f"<0x{byte:02X}>": byte for byte in range(256)}
    library = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [], byte_fallback=True))
    library.decoder = tokenizers.decoders.ByteFallback()
    library.save(str(tmp_path / "tokenizer.json"))
    stream = TextStream(Tokenizer(tmp_path), list(prompt.encode()), [])
    assert "".join(stream.add(byte, count == len(answer)) for count, byte in enumerate(answer, 1)) == expected


def test_a_template_may_mark_the_words_of_the_assistant(tmp_path):
    template = "{% for m in messages %}<{% generation %}{{ m.content }}{% endgeneration %}>{% endfor %}"
    (write_tokenizer(tmp_path) / "chat_template.jinja").write_text(template)
    tokenizer = Tokenizer(tmp_path)
    assert tokenizer.decode(tokenizer.encode([{"role": "assistant", "content": "hi"}])) == "<hi>"


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{{ messages.__class__.__name__ }}", "unsafe"),
        ("{{ messages.append(1) }}", "unsafe"),
        ("{{ raise_exception('roles must alternate') }}", "roles must alternate"),
    ],
)
def test_a_template_is_sandboxed(tmp_path, template, cause):
    (tmp_path / "chat_template.jinja").write_text(template)
    with pytest.raises(tensorkiln.Error, match=cause):
        Tokenizer(tmp_path).encode([{"role": "user", "content": "hi"}])


def test_a_plan_and_the_command(kiln, folder, generator):
    generator.engine.save("model.plan")
    with pytest.raises(tensorkiln.Error, match="a plan holds no tokenizer"):
        tensorkiln.Generator("model.plan").generate("hi", max_tokens=9)
    words = ["generate", "model.plan", "--tokenizer", folder, "--prompt", "hi", "--max-tokens", "9"]
    done = subprocess.run([sys.executable, "-m", "tensorkiln", *words], capture_output=True, check=True)
    assert done.stdout.decode() == generator.generate([{"role": "user", "content": "hi"}], max_tokens=9) + "\n"
    assert re.search(r"^9 tokens in .* tokens a second$", done.stderr.decode(), re.MULTILINE)
