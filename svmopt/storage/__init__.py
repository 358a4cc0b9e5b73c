"""Model files on disk, ours and LIBSVM's. `models.model_file` says what ours hold."""
