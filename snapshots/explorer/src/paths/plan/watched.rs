//! The globals that are no inputs, but whose changes a test records.

use spandrel_image::signature::{Declarations, Function};

use super::leaves::refuse_unsupported;
use super::{Object, Pattern, Role, arena};

/// Globals are compared after every path; those past this many bytes are not.
const MAX_WATCHED_BYTES: usize = 256 << 10;

/// Those of the function's own file come first, since it is likeliest to change them. Returns the names of those
/// in that file for which there is no room.
pub(super) fn add_globals(objects: &mut Vec<Object>, declarations: &Declarations, function: &Function) -> Vec<String> {
    let types = &declarations.types;
    let mut watched: Vec<_> = declarations.variables.iter().filter(|variable| !types.is_const(variable.ty)).collect();
    watched.sort_by_key(|variable| (variable.unit != function.unit, variable.offset));
    let (mut room, mut left_out) = (MAX_WATCHED_BYTES, Vec::new());
    for variable in watched {
        let (address, size) = (arena::IN_MODULE + variable.offset, types.size(variable.ty) as usize);
        let name = variable.owner.as_ref().map_or(variable.name.clone(), |owner| format!("{owner}::{}", variable.name));
        let is_new = objects.iter().all(|object| object.address != address && object.name != name);
        if is_new && (1..=room).contains(&size) && refuse_unsupported(types, variable.ty, "").is_ok() {
            room -= size;
            let (ty, pattern) = (variable.ty, Pattern::of(types, variable.ty));
            objects.push(Object {
                name,
                role: Role::Global,
                ty,
                size,
                address,
                start: 0,
                pattern,
                writable: true,
                is_guessed: false,
                is_doubtful: false,
            });
        } else if is_new && size > room && variable.unit == function.unit {
            left_out.push(name);
        }
    }
    left_out
}
