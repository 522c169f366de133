"""A bundle's model card. `train` writes what the model is; `evaluate` adds what was measured."""

from lowtide.bundle.manifest import Manifest
from lowtide_lab.training.bundle.history import History

_OPEN_DATA = """\
| Data | Teaches | Licence |
|---|---|---|
| `dep_wor_data` of the R package topics (Ackermann, Gu, Kjell): people's own words on low mood and worry, \
with their PHQ-9 and GAD-7 | The scores | GPL-3 |
| Mock consultations: PriMock57 (Papadopoulos Korfiatis et al. 2022) and simulated OSCE interviews (Fareez \
et al. 2022), half of those on bodily illness, model-labelled | That bodily illness is not depression; which \
words are an interviewer's | CC BY 4.0 |
| Reddit C-SSRS (Gaur et al. 2019): 11,000 sentences from half of its users, model-labelled | Self-harm, and \
talk about it, in real words | CC BY 4.0 |
| DiaSafety (Sun et al. 2022): 60% of 1,060 posts of distress, model-labelled | Self-harm, in real words \
| Apache-2.0 |
| Circa (Louis, Roth and Radlinski 2020) | That an everyday yes or no is no symptom | CC BY 4.0, or BY-SA |
| OpenAI's moderation set (Markov et al. 2022), partly model-labelled | Self-harm, in real words | MIT |
| Real World Worry (Kleinberg, van der Vegt and Mozes 2020), partly model-labelled | That worry about an \
event is no crisis | GPL-3 |
| MTS-Dialog (Ben Abacha et al. 2023), partly model-labelled | Symptoms in a visit | CC BY 4.0 |
| Lemotif (Li and Parikh 2019), SAD (Mauriello et al. 2021), GoEmotions (Demszky et al. 2020), partly \
model-labelled | That everyday emotion is no symptom | MIT; MIT; Apache-2.0 |
| Topical-Chat (Gopalakrishnan et al. 2019); AMI (Carletta et al. 2005) | What is small talk | \
CDLA-Sharing-1.0; CC BY 4.0 |
| Model-written, model-labelled answers and conversations in `lowtide_lab/corpora/written` | Symptoms, \
severity, safety, and context across turns | Apache-2.0 |
| LibriSpeech (Panayotov et al. 2015), 100 readers | A low delivery; telling speakers apart | CC BY 4.0 |

The weights are under GPL-3.0-only, and all of this data allows commercial use. The text encoder's base is \
Apache-2.0, from DeBERTa-v3 (MIT), SNLI (CC BY-SA 4.0) and MultiNLI (the terms of OANC, and CC BY and BY-SA).

No open English corpus pairs voices with depression scores. The pairs here are made up, so the voice can \
move a sentence's logit by {voice_cap} at most. The respondents typed their answers, and more than half of \
them had PHQ-9 ≥ 10: the score is no probability for the people at your device."""

_OWN_DATA = """\
{corpus}, under its own terms. The speaker check{encoder} from Lowtide's default bundle, whose card lists \
the data behind it and its terms."""


def model_card(manifest: Manifest, history: History, measured: str) -> str:
    lower, elevated = manifest.thresholds
    scale, missing = history.scale, manifest.missing_safeguards
    if history.recipe.open_data:
        data = _OPEN_DATA.format(voice_cap=history.recipe.voice_cap)
    else:
        data = _OWN_DATA.format(
            corpus=history.corpus, encoder=" comes" if missing else " and the text encoder come"
        )
    return f"""\
# Model card: {manifest.id}

Estimates whether a speaker would reach {scale.cutoff:g} on the {scale.name}. It is a screening aid: \
no diagnosis, and no medical device.

| | |
|---|---|
| Language | {manifest.language} |
| Speech to text | {manifest.whisper.repo} |
| Text encoder | {manifest.encoder.repo} |
| Trained on | {history.people} people of {history.corpus} |
| Validated on | {manifest.validated_on or "No population. `lowtide calibrate` fits the score to yours."} |
| Levels | `lower` under {lower}, `elevated` from {elevated} |
| Missing safeguards | {", ".join(missing) or "None"} |

## Measured

{measured}

## Training data

{data}
"""
