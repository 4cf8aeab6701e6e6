# Tests on soft-RoCE. A boot is slow, so the commands of all folders share one: the test "guest".
include_guard(GLOBAL)

# weir_guest_command(NAME COMMAND...): adds a command, which runs as the guest's root in the build
# folder (writable), with the source folder in view. It may use generator expressions, but no
# semicolon. tests/rigs/guest-batch says how to run only some.
function(weir_guest_command name)
    set(line "check ${name}")
    foreach(word IN LISTS ARGN)
        string(REPLACE "'" "'\\''" word "${word}")
        string(APPEND line " '${word}'")
    endforeach()
    set_property(GLOBAL APPEND_STRING PROPERTY WEIR_GUEST_COMMANDS "${line}\n")
endfunction()

function(weir_add_guest_test)
    get_property(commands GLOBAL PROPERTY WEIR_GUEST_COMMANDS)
    if(NOT commands)
        return()
    endif()
    set(batch ${PROJECT_BINARY_DIR}/tests/guest-commands)
    file(GENERATE OUTPUT ${batch} CONTENT "${commands}")
    # Not isolated: the first run fetches a kernel, and the guest has no way out anyhow.
    add_test(NAME guest COMMAND ${PROJECT_SOURCE_DIR}/tests/support/no-skips
             ${PROJECT_SOURCE_DIR}/tests/rigs/guest-batch ${batch}
             WORKING_DIRECTORY ${PROJECT_BINARY_DIR})
    set_tests_properties(guest PROPERTIES LABELS "guest;long" TIMEOUT 1260 SKIP_RETURN_CODE 77 PROCESSORS 2)
endfunction()

cmake_language(DEFER DIRECTORY ${PROJECT_SOURCE_DIR} CALL weir_add_guest_test)
