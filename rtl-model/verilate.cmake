# Run at build time, in this folder: Verilates match_unit as class NAME with DEPTH entries, into
# FOLDER. FOLDER.cpp includes all of it, because most of the compile time goes to shared headers.

file(REMOVE_RECURSE ${FOLDER})
execute_process(
    COMMAND ${VERILATOR} --cc -F sources.f --top-module match_unit -GDEPTH=${DEPTH}
            --prefix ${NAME} --Mdir ${FOLDER} --timescale 1ns/1ns -O3 --x-assign fast
            --unroll-count 16 -Wno-fatal ${OPTIONS}
    COMMAND_ERROR_IS_FATAL ANY)
file(GLOB parts ${FOLDER}/*.cpp)
list(TRANSFORM parts REPLACE ".+" "#include \"\\0\"\n")
file(WRITE ${FOLDER}.cpp ${parts})
