// Who is signed in, and what their key may do.
import { createContext, useContext } from "./view.js";

export const CallerContext = createContext();

export const useCaller = () => useContext(CallerContext);

// describeCaller takes the answer of /v1/me.
export function describeCaller({ name, role, boards }) {
  const isAdmin = role === "admin";
  const hasAllBoards = boards.includes("*");
  return {
    name,
    role,
    boards,
    isAdmin,
    hasAllBoards,
    canRead: ["read", "write", "admin"].includes(role),
    canWrite: isAdmin || role === "write",
    // Hides, erasures and templates concern all boards.
    canModerate: isAdmin && hasAllBoards,
  };
}
