"""Picks the face to use from a photo of one person, or says why there is none."""

from facesig.recipes import Face, Photo, main_face


def usable_main_face(photo: Photo, *, drop_weak: bool = False) -> Face | str:
    """Give the main face, or the reason why there is none to rely on."""
    if photo.error is not None:
        return photo.error
    if not photo.faces:
        return "no face was found"
    face = main_face(photo.faces, drop_weak=drop_weak)
    if face is None:
        return f"it shows {len(photo.faces)} faces, and none is clearly the main one: crop it"
    return usable(face)


def usable(face: Face) -> Face | str:
    """Give the face, or the reason why it is too poor to rely on."""
    return f"its face is not usable: {face.flaw}" if face.flaw else face


def chosen_face(photo: Photo, number: int | None) -> Face | str:
    """Do as `usable_main_face`, or take the face with a number. If that fails, list the faces."""
    count = len(photo.faces)
    if number is not None and number <= count:
        return usable_main_face(photo._replace(faces=[photo.faces[number - 1]]))
    face = usable_main_face(photo)
    if not count or (number is None and (count == 1 or isinstance(face, Face))):
        return face
    boxes = ", ".join(
        f"{n} at {' '.join(str(round(edge)) for edge in each.box)}"
        for n, each in enumerate(photo.faces, 1)
    )
    cause = f"it has no face {number}" if number else str(face).removesuffix(": crop it")
    return f"{cause}; choose with --name and --face: {boxes}"
