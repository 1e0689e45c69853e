-- Arguments: the key, the content type, the body's file, a prefix for unique ids, and how many to send (0: no limit).
-- A request() or response() function slows wrk down, so each is defined only where it is needed.
function init(args)
  local key, content_type, path, prefix, limit = args[1], args[2], args[3], args[4], tonumber(args[5])
  wrk.method = "POST"
  wrk.headers["Authorization"] = "Bearer " .. key
  wrk.headers["Content-Type"] = content_type
  wrk.body = assert(io.open(path, "rb")):read("*a")

  local before, kind, after = wrk.body:match("^(.-)@(%u+)@(.*)$")
  if kind == "UNIQUE" or kind == "RANDOM" then
    -- The id has a fixed width, so that the request is formatted once.
    local sent = 0
    local head, tail = wrk.format(nil, nil, nil, before .. prefix .. "@SIXTEEN_DIGITS@" .. after):match("^(.-)@SIXTEEN_DIGITS@(.*)$")
    request = function()
      sent = sent + 1
      if kind == "UNIQUE" then return head .. string.format("%016d", sent) .. tail end
      return head .. string.format("%08x%08x", math.random(0, 2 ^ 31 - 1), math.random(0, 2 ^ 31 - 1)) .. tail
    end
  end

  if limit > 0 then
    local answered = 0
    response = function(status)
      answered = answered + 1
      if status >= 300 then os.exit(1) end
      if answered == limit then os.exit(0) end
    end
  end
end

function done(summary, latency)
  local e = summary.errors
  local errors = e.connect + e.read + e.write + e.status + e.timeout
  print(summary.requests, summary.duration, latency:percentile(50), latency:percentile(99), errors)
end
