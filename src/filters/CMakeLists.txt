# The full tables replace CLD2's small ones only if their library is loaded first. Nothing names a
# symbol that it alone has, so --as-needed would drop it. One flag, which CMake cannot reorder.
set(cld2 -Wl,--push-state,--no-as-needed,${TRIAX_CLD2_FULL},${TRIAX_CLD2},--pop-state)
triax_module(filters USES text web LINKS ${cld2} ${TRIAX_FASTTEXT} ICU::uc)
