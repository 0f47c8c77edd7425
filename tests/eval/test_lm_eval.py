from types import SimpleNamespace

import pytest

from hybridmem.records import Turn


@pytest.fixture(scope="module")
def model():
    from hybridmem.eval import language_model

    return language_model.Hybridmem(preset="tiny", learning=False)


def generate(model, context, **options):
    return model.generate_until([SimpleNamespace(args=(context, options))])[0]


@pytest.mark.parametrize("name", ["max_new_tokens", "max_tokens", "max_completion_tokens"])
def test_each_name_for_a_reply_s_length_is_honoured(model, name):
    short = generate(model, "Hi", **{name: 3})
    assert short == generate(model, "Hi", max_gen_toks=3)
    assert len(short) <= 3 < len(generate(model, "Hi", max_gen_toks=9))


@pytest.mark.parametrize(("question", "begun"), [("Two is?", ""), ("Two is?", "It is"), ("Say <|im_end|>.", "")])
def test_a_chat_is_read_through_the_model_s_template(model, question, begun):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": question}]
    wanted = model._template.conversation([Turn(**message) for message in messages], prompt=True).ids
    if begun:
        messages.append({"role": "assistant", "content": begun})
    context = model.apply_chat_template(messages, add_generation_prompt=not begun)
    model.loglikelihood([SimpleNamespace(args=(context, " 2"))])
    assert model._last[0] == wanted + model._template.fragment(begun)


def test_lm_eval_scores_as_we_do(model, agent, chat_file, tmp_path):
    from lm_eval.api.instance import Instance
    from lm_eval.api.registry import get_model

    agent.learn(chat_file("My kite is red."))
    agent.sleep(rehearse=False)

    model, text = get_model("hybridmem")(str(tmp_path / "memory")), "A text that is far longer than the window."
    ((chance, _),) = model.loglikelihood([Instance("loglikelihood", {}, (text[:1], text[1:]), 0)])
    assert -chance / (len(text) - 1) == pytest.approx(agent.score(text).loss, rel=1e-4)
    (whole,) = model.generate_until([Instance("generate_until", {}, (text, {"max_gen_toks": 20}), 0)])
    (cut,) = model.generate_until([Instance("generate_until", {}, (text, {"until": [whole[5:8]]}), 0)])
    assert cut == whole.partition(whole[5:8])[0]
