"""Enrols photos, so that each face has one name and each name is one person's."""

from facesig.workflows.enrolment.changes import Enrolment
from facesig.workflows.enrolment.run import enrol, enrol_faces

__all__ = ["Enrolment", "enrol", "enrol_faces"]
