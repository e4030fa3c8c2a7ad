"""`models_of`: a corpus on which nothing is trained or chosen. It only scores the models of another corpus."""

from dataclasses import dataclass, replace

from cohlab.platform.corpus.judged_splits import with_judged_test
from cohlab.platform.corpus.prepared_corpus import Corpus
from cohlab.platform.corpus.settings import DataConfig, SplitConfig
from cohlab.platform.evaluation.metrics import metrics_for
from cohlab.platform.experiments.entries import TUNE_KEYS, CorpusEntry
from cohlab.platform.experiments.seed_trainings import SeedSeries
from cohlab.platform.training.judged_checks import check_measurable


@dataclass(frozen=True)
class Transfer:
    """Gives the jobs of one corpus the judged texts of `entry` as their test split."""

    entry: CorpusEntry

    def corpus(self, trained_on: Corpus) -> Corpus:
        """Return the corpus that models were `trained_on`, with the entry's texts as test. Those seen are left out."""
        data = DataConfig(**TUNE_KEYS.request(self.entry.keys).data)
        corpus = with_judged_test(trained_on, data.source, SplitConfig.within(data.values()))
        check_measurable(corpus, "test", metrics_for(corpus.judgements)[0])
        return corpus

    def series(self, trained: SeedSeries) -> SeedSeries:
        """Return a series with the same trainings, which is scored on the entry's texts."""
        job = replace(trained.job, test_corpus_path=self.corpus(trained.job.corpus).path)
        return replace(trained, name=f"{trained.name}, scored on {self.entry.name}", job=job, tested_jobs=[])
