# Hands Julia over to the tap (native/tap/julia.c), which knows the roots of these versions.
if v"1.10" <= VERSION < v"1.13-"
    ccall(:whyoom_julia_start, Cvoid, (Cstring,), string(VERSION))
    atexit(() -> ccall(:whyoom_julia_exit, Cvoid, ()))
else
    ccall(:whyoom_julia_unknown, Cvoid, ())
end
