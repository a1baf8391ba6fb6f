-- Makes wrk send an exact number of requests and time them:  wrk -t1 -s requests.lua URL -- COUNT PATH...
-- By itself wrk runs for whole seconds, and cannot tell 1% apart at forty requests a second.
local ffi = require("ffi")
ffi.cdef("typedef struct { long s, ns; } instant; int clock_gettime(int, instant *); void _exit(int);")
local CLOCK_MONOTONIC, FOREVER_MS = 1, 1e7

local function now()
    local time = ffi.new("instant")
    ffi.C.clock_gettime(CLOCK_MONOTONIC, time)
    return tonumber(time.s) + tonumber(time.ns) / 1e9
end

local count, start
local requests, allowed, sent, answered, failed = {}, 0, 0, 0, 0

function init(args)
    count = tonumber(args[1])
    for at = 2, #args do requests[at - 1] = wrk.format("GET", args[at]) end
end

function delay()
    allowed = allowed + 1
    return allowed > count and FOREVER_MS or 0
end

function request()
    sent = sent + 1
    if allowed > 0 then start = start or now() end
    return requests[sent % #requests + 1]
end

function response(status)
    answered = answered + 1
    if status ~= 200 then failed = failed + 1 end
    if answered == count then
        io.write(string.format("\nseconds %.6f failed %d\n", now() - start, failed))
        io.flush()
        ffi.C._exit(0)
    end
end
