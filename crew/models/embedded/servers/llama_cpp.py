"""Serves a GGUF file with llama.cpp's own server."""

from pathlib import Path

import xllamacpp

CPU_BATCH = 128  # tokens; progress is reported, and a cancelled call ends, only between batches


def serve(weights: str, socket: Path, window: int, threads: int) -> xllamacpp.Server:
    params = xllamacpp.CommonParams()
    params.model.path, params.hostnames = weights, [str(socket)]
    params.n_ctx, params.n_parallel = window, 1
    params.ui, params.offline, params.warmup = False, True, False
    params.verbosity = 1  # errors only, so that no prompt is logged
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
    params.default_template_kwargs = {"enable_thinking": "false"}
    params.slot_save_path, params.cache_ram_mib = f"{socket.parent}/", 0  # `PromptCache` replaces the cache in memory
    # Edits and summaries copy much of their text, so the model is offered what followed the same words before.
    params.speculative.types = [xllamacpp.common_speculative_type.COMMON_SPECULATIVE_TYPE_NGRAM_SIMPLE]
    params.speculative.ngram_simple.size_n, params.speculative.ngram_simple.size_m = 3, 7
    gpu = xllamacpp.ggml_backend_dev_type.GGML_BACKEND_DEVICE_TYPE_GPU
    if all(device["type"] != gpu for device in xllamacpp.get_device_info()):
        params.n_batch = params.n_ubatch = CPU_BATCH
    return xllamacpp.Server(params)
