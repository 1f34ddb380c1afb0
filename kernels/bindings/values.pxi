# Python values to native ones, and back.

cdef object LOWEST = -(<object>1 << 127)


cdef int128 to_number(value) except? -1:
    cdef int128 number
    try:
        return <int64_t>value
    except OverflowError:
        raw = value.to_bytes(16, "little", signed=True)
        memcpy(&number, <const char *>raw, 16)
        return number


cdef object from_number(int128 number):
    if fits_64(number):
        return <int64_t>number
    return int.from_bytes((<const char *>&number)[:16], "little", signed=True)


cdef Text to_text(bytes value, Memory memory) except *:
    if value is None:
        raise TypeError("expected bytes, not None")
    memory.kept.append(value)
    return Text(<const uint8_t *>value, len(value))


cdef Value to_value(value, Kind kind, Memory memory) except *:
    cdef Value null = integer_value(0)
    null.null = True
    if value is None:
        return null
    if kind == KIND_TEXT:
        return text_value(to_text(value, memory))
    return float_value(value) if kind == KIND_FLOAT else integer_value(to_number(value))


cdef object from_value(Value value, Kind kind):
    if value.null:
        return None
    if kind == KIND_TEXT:
        return (<const char *>value.text.bytes)[:value.text.size]
    return value.real if kind == KIND_FLOAT else from_number(value.number)


cdef Intervals to_intervals(intervals, Kind kind, Memory memory) except *:
    cdef Span *spans = <Span *>memory.zeroed(len(intervals), sizeof(Span))
    cdef TextRange *texts = NULL
    cdef size_t count = 0
    if kind == KIND_TEXT:
        texts = <TextRange *>memory.zeroed(len(intervals), sizeof(TextRange))
    for start, stop in intervals:
        if start is None:
            start = b"" if texts else LOWEST
        if stop is not None and stop <= start:
            continue
        if texts:
            texts[count].start = to_text(start, memory)
            texts[count].stop = to_text(stop or b"", memory)
            texts[count].endless = stop is None
            spans[count] = text_range_span(texts[count])
        else:
            spans[count].least = INT128_LOWEST if start is LOWEST else to_number(start)
            spans[count].greatest = INT128_HIGHEST if stop is None else to_number(stop - 1)
        count += 1
    return Intervals(count, spans, texts)


def float_rank(double value):
    return c_float_rank(value)
