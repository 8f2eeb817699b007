# U-Boot's script, which chooses a root slot and starts the kernel inside it.
#
# One sector of the card, at 1 MB, holds the order of the slots and the tries that each has left. RAUC gives a
# new release 3 tries, and a proven one 9, which here means for ever: so an ordinary start writes nothing.
setexpr state ${kernel_addr_r} + 3f00000
setexpr kernel ${kernel_addr_r} + 4000000
setexpr initrd ${kernel_addr_r} + 9000000
setenv save_state 'env export -c -s 200 ${state} BOOT_ORDER BOOT_A_LEFT BOOT_B_LEFT; ${devtype} write ${state} 800 1'

${devtype} dev ${devnum}
${devtype} read ${state} 800 1
if env import -c ${state} 200 BOOT_ORDER BOOT_A_LEFT BOOT_B_LEFT; then
    echo "doortally: order ${BOOT_ORDER}, tries ${BOOT_A_LEFT} and ${BOOT_B_LEFT}"
else
    setenv BOOT_ORDER "A B"
    setenv BOOT_A_LEFT 9
    setenv BOOT_B_LEFT 0
    run save_state
fi

# The Pi's firmware has put the board's memory and addresses, and cmdline.txt, in this device tree.
fdt addr ${fdt_addr}
fdt get value options /chosen bootargs

setenv start_slot '
    if test ${slot} = A; then setenv part 2; else setenv part 3; fi;
    part uuid ${devtype} ${devnum}:${part} root;
    setenv bootargs "root=PARTUUID=${root} rauc.slot=${slot} ro rootwait panic=10 ${options}";
    echo "doortally: starting slot ${slot}";
    load ${devtype} ${devnum}:${part} ${kernel} /boot/vmlinuz &&
    load ${devtype} ${devnum}:${part} ${initrd} /boot/initrd.img &&
    booti ${kernel} ${initrd}:${filesize} ${fdt_addr}'

for name in ${BOOT_ORDER}; do
    setenv slot ${name}
    if test ${slot} = A; then setenv left ${BOOT_A_LEFT}; else setenv left ${BOOT_B_LEFT}; fi
    if test ${left} -gt 0; then
        if test ${left} -lt 9; then
            setexpr BOOT_${slot}_LEFT ${left} - 1
            run save_state
        fi
        run start_slot
    fi
done

# With no good slot left, any that starts is better than none.
for name in A B; do
    setenv slot ${name}
    run start_slot
done
reset
