"""Groups the faces of an archive, and carries the names that a user gives them to a gallery."""

from facesig.workflows.cluster.groups import Clustering, Group, Member, cluster_photos

__all__ = ["Clustering", "Group", "Member", "cluster_photos"]
