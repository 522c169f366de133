"""A risk message as a FHIR R4 RiskAssessment. It is no questionnaire result, so it bears no PHQ code."""

import uuid
from typing import Any

from lowtide.protocol.messages import Risk, rfc3339

_HL7 = "http://terminology.hl7.org/CodeSystem"
_MACHINE_MADE = {
    "system": f"{_HL7}/v3-ObservationValue",
    "code": "AIAST",
    "display": "Artificial Intelligence asserted",
}
_TEST_DATA = {"system": f"{_HL7}/v3-ActReason", "code": "HTEST", "display": "test health data"}


def entry(risk: Risk) -> dict[str, Any]:
    id = uuid.uuid5(uuid.NAMESPACE_URL, f"lowtide:{risk.device}/{risk.session}")
    known = risk.subject and risk.subject.strip()
    resource = {
        "resourceType": "RiskAssessment",
        "id": str(id),
        "meta": {"security": [_MACHINE_MADE, *[_TEST_DATA] * risk.simulated]},
        "identifier": [{"system": "urn:lowtide:session", "value": f"{risk.device}/{risk.session}"}],
        "status": "preliminary",
        "method": {"text": f"Machine-made from speech by the Lowtide model {risk.model.id}"},
        "subject": {"type": "Patient"}
        | ({"identifier": {"value": known}} if known else {"display": "Unidentified"}),
        "occurrenceDateTime": rfc3339(risk.time),
        "performer": {"type": "Device", "identifier": {"system": "urn:lowtide:device", "value": risk.device}},
        "note": [{"text": " ".join(_remarks(risk))}],
    }
    if risk.score is not None:
        # As text: the standard codes name likelihoods, which an unvalidated level does not.
        prediction = {
            "outcome": {"text": "Depression, at screening"},
            "qualitativeRisk": {"text": risk.level},
        }
        if population := risk.model.validated_on:
            resource["prediction"] = [
                prediction
                | {
                    "probabilityDecimal": round(100 * risk.score, 1),
                    "rationale": f"In percent. Validated on {population}",
                }
            ]
        else:
            resource["prediction"] = [prediction]
    return {"fullUrl": id.urn, "resource": resource}


def _remarks(risk: Risk) -> list[str]:
    remarks = {
        "A machine's screening estimate, not a diagnosis, and not reviewed by a clinician.": True,
        "The model is not validated on any population.": not risk.model.validated_on,
        "The person was not assessed.": risk.score is None,
        f"Reasons: {', '.join(risk.reasons).replace('_', ' ')}.": risk.reasons,
        f"Alerts of possible self-harm: {risk.alerts}.": risk.alerts,
        "The session had not ended.": not risk.final,
    }
    return [remark for remark, applies in remarks.items() if applies]
