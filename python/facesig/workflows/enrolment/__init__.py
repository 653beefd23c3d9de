"""Enrols photos, so that each face has one name and each name is one person's."""

from facesig.workflows.enrolment.changes import Enrolment
from facesig.workflows.enrolment.run import enrol

__all__ = ["Enrolment", "enrol"]
