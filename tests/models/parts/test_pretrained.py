"""Hugging Face encoders, on tiny networks with random weights."""

import shutil
from dataclasses import replace

import projects
import pytest
import torch
import toy

from cohlab.models.errors import UserError
from cohlab.models.loading import plugins
from cohlab.models.parts import hub, together
from cohlab.models.parts.devices import to_device
from cohlab.models.parts.pretrained import Pretrained
from cohlab.models.parts.together import Together
from cohlab.platform.evaluation.batches import for_training
from cohlab.platform.execution.resources import Resources
from cohlab.platform.testing.stand_in import DEVICE, stand_in_gpu
from cohlab.platform.trained.predictor import Predictor, save_predictor
from cohlab.platform.training.arithmetic import autocast

transformers = pytest.importorskip("transformers")

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *toy.VOCABULARY]
SIZES = {"vocab_size": len(WORDS), "hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}


def saved(folder, kind):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **SIZES, initializer_range=0.5, bos_token_id=2, eos_token_id=3)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    transformers.BertTokenizer(vocab={word: row for row, word in enumerate(WORDS)}).save_pretrained(folder)
    return str(folder)


def read(encoder, texts, step=0):
    """Each sentence's vector, in the order of the texts."""
    batch, gold = for_training(toy.documents(texts), frozenset({"text"}), 0, step)
    return encoder.eval()(batch)[(batch.starts[:, None] + gold)[batch.mask]]


@pytest.mark.parametrize("kind", ["bert", "roberta"])
@pytest.mark.parametrize("most", [1024, 20])
@torch.no_grad()
def test_sentences_see_their_own_document_in_whatever_order(tmp_path, monkeypatch, kind, most):
    monkeypatch.setattr(together, "MOST_TOGETHER", most)
    encoder, texts = Together(saved(tmp_path, kind)), toy.texts(6, sizes=(2, 8))
    vectors, size = read(encoder, texts), len(texts[0])
    torch.testing.assert_close(read(encoder, texts, step=1), vectors)
    torch.testing.assert_close(read(encoder, texts[:1]), vectors[:size], atol=1e-4, rtol=0)
    alone = read(Pretrained(str(tmp_path)), texts)
    assert not torch.allclose(vectors, alone, atol=1e-2)
    encoder.across.fill_(-1e4)
    torch.testing.assert_close(read(encoder, texts), alone, atol=1e-4, rtol=0)


@torch.no_grad()
def test_a_language_model_is_summed_up_by_its_last_piece(tmp_path):
    name, texts = saved(tmp_path, "gpt2"), [["First w1.", "First w2 w3 w4."]]
    now, released = (read(Pretrained(name, each), texts)[:, :8] for each in (False, True))
    assert (torch.allclose(*now), torch.allclose(*released)) == (False, True)
    with pytest.raises(UserError, match="needs an encoder like BERT"):
        Together(name)


def test_a_job_and_its_saved_model_keep_the_commit_of_their_day(tmp_path, toy_corpus, home, monkeypatch):
    from huggingface_hub import constants

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    repository, (first, second) = tmp_path / "models--lab--tiny", ("a" * 40, "b" * 40)
    saved(repository / "snapshots" / first, "bert")
    saved(repository / "snapshots" / second, "roberta")
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(first)
    job = toy.job("transformer", toy_corpus, pretrained="lab/tiny", together=True, epochs=1, epoch_steps=2)
    assert job.revisions == {"lab/tiny": f"lab/tiny@{first}"}
    assert not toy.complete(job, Resources(), (), weights=True).failure
    save_predictor(job, tmp_path / "model")

    (repository / "refs/main").write_text(second)
    hub._pinned.cache_clear()
    assert replace(job).key != job.key
    encoder = Predictor(tmp_path / "model").model.encoder
    assert encoder.network.config.model_type == "bert"
    assert (encoder.across != together.FIRST_BIAS).all()


@pytest.mark.parametrize("whole", [False, True])
def test_on_a_gpu_only_the_library_waits_and_bf16_is_near(tmp_path, whole):
    model = toy.model("transformer", pretrained=saved(tmp_path, "bert"), together=whole).eval()
    batch, gold = for_training(toy.documents(toy.texts(4)), model.reads(model.config), 0, 0)
    expected = model.loss(batch, gold).total.item()
    with autocast(torch.device("cpu"), "bf16"):
        rounded = model.loss(batch, gold).total
    rounded.backward()
    assert rounded.item() == pytest.approx(expected, rel=0.02)
    model.zero_grad()
    with stand_in_gpu() as waits:
        model.to(DEVICE), waits.clear()
        total = model.loss(batch.to(DEVICE), to_device(gold, DEVICE)).total
        total.backward()
        assert len(waits) <= (not whole)  # to see whether a group of sentences has any padding
        assert total.item() == pytest.approx(expected, rel=1e-4)


def test_other_weights_in_the_same_folder_are_another_job(tmp_path, toy_corpus, home):
    kinds = ["bert", "bert", "roberta"]
    keys = [toy.job("transformer", toy_corpus, pretrained=saved(tmp_path / "own", each)).key for each in kinds]
    assert keys[0] == keys[1] != keys[2]


def test_a_saved_model_keeps_its_encoders_folder(tmp_path, toy_corpus, home):
    def job_with(folder):
        return toy.job("transformer", toy_corpus, pretrained=str(folder), epochs=1, epoch_steps=1)

    job, texts = job_with(saved(tmp_path / "own", "bert")), toy.texts(3)
    assert not toy.complete(job, Resources(), (), weights=True).failure
    assert job_with(shutil.copytree(tmp_path / "own", tmp_path / "moved")).key == job.key
    saved(tmp_path / "own", "roberta")
    save_predictor(job, tmp_path / "model")
    scores = Predictor(tmp_path / "model").score(texts)
    for folder in (tmp_path / "own", tmp_path / "moved", home / "files"):
        shutil.rmtree(folder)
    model = Predictor(tmp_path / "model")
    assert (model.model.encoder.network.config.model_type, model.score(texts)) == ("bert", scores)


def test_a_folder_that_has_changed_is_refused_when_there_is_no_copy(tmp_path):
    pin = hub.pinned(saved(tmp_path, "gpt2"))
    (tmp_path / "notes.txt").write_text("only here")
    pin_with_notes = hub.pinned(str(tmp_path))
    saved(tmp_path, "bert")
    assert pin != pin_with_notes
    with pytest.raises(UserError, match="has changed or gone"):
        hub.load(pin_with_notes)


def test_a_users_model_keeps_the_folder_that_it_gives_to_transformers(tmp_path, toy_corpus, home):
    imports = f"from transformers import AutoModel\nNETWORK = AutoModel.from_pretrained({str(tmp_path / 'own')!r})"
    source = projects.model(imports, "return float(NETWORK.get_input_embeddings().weight.detach().sum())")
    projects.write(tmp_path, {"mine.py": source})
    saved(tmp_path / "own", "bert")
    job = toy.job(str(tmp_path / "mine.py"), toy_corpus, epochs=1, epoch_steps=1)
    assert not toy.complete(job, Resources(), (), weights=True).failure
    save_predictor(job, tmp_path / "model")
    saved(tmp_path / "own", "roberta")
    plugins.forget()
    assert toy.job(str(tmp_path / "mine.py"), toy_corpus, epochs=1, epoch_steps=1).key != job.key
    shutil.rmtree(tmp_path / "own")
    assert Predictor(tmp_path / "model").model.scale() == job.build().scale()


@pytest.mark.parametrize("load", [hub.pinned, hub.load, hub.load_language_model])
def test_with_no_network_and_no_copy_the_error_says_so(tmp_path, monkeypatch, load):
    from huggingface_hub import constants

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(UserError, match=r"lab/absent is not on this machine, and the .* hub cannot be reached"):
        load("lab/absent")
