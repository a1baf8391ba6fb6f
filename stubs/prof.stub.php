<?php

// The functions of prof.so, for IDEs and static analysers. Never include this file.

namespace Prof;

/**
 * Starts a profile, at any depth. Returns false if one is running already, or `request_share` passes this one over.
 *
 * @param array{
 *     mode?: 'sample'|'trace'|'alloc'|null,
 *     dir?: string|null,
 *     period?: string|null,
 *     alloc_interval?: string|int|null,
 *     request_share?: string|int|float|null,
 *     min_duration?: string|int|null,
 *     rollup?: string|int|null,
 *     keep_params?: string|null,
 *     max_disk?: string|int|null,
 *     run?: string|null,
 *     snapshot_time?: string|int|null,
 *     follow?: bool|null,
 * } $options Settings for this profile, in place of the request's. With `follow`, it covers only the running fiber or
 *     coroutine and those that it starts, and several such profiles may run at once.
 * @throws \ValueError For an unknown key or a bad value.
 * @phpstan-impure
 */
function start(array $options = []): bool {}

/**
 * Ends the running profile, however it was started. Another thread writes the file, a moment later.
 *
 * @return string|null The file's path. Null if no profile was running, or it was shorter than `min_duration`.
 * @phpstan-impure
 */
function stop(): ?string {}

/**
 * Takes a snapshot of the heap, which says who holds the memory. No profile need be running.
 *
 * @return string|null The file's path. Null if there can be no snapshot; the log says why.
 * @phpstan-impure
 */
function snapshot(): ?string {}

/** @phpstan-impure */
function is_running(): bool {}

/**
 * Sets a label of the running profile, such as its route or job. Does nothing if none is running.
 *
 * @param non-empty-string $key
 */
function label(string $key, string $value): void {}

/**
 * Calls `$work` below a frame with this name, and passes on its result or its exception.
 *
 * @template T
 * @param non-empty-string $name
 * @param callable(): T $work
 * @return T
 */
function span(string $name, callable $work): mixed {}
