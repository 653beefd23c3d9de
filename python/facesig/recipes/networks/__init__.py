"""The networks that facesig trains itself, in plain torch. Importing any of them imports torch."""
