// A list's search, filters and page live in the URL.
import { keepPreviousData } from "@tanstack/react-query";
import { useSearchParams } from "wouter";

/** Options for a list's query, so that its rows stay while the next ones load. */
export const KEEP_ROWS = { placeholderData: keepPreviousData };

/** One parameter of the URL, which is "" while it is absent. Changing it goes back to the first page. */
export function useUrlParameter(name: string): [string, (value: string | null) => void] {
  const [, setParameters] = useSearchParams();
  function set(value: string | null) {
    const next = new URLSearchParams(location.search);
    next.delete("page");
    if (value) next.set(name, value);
    else next.delete(name);
    setParameters(next, { replace: true });
  }
  // The router's own parameters are unescaped twice, which would spoil a name such as a%20b.
  return [new URLSearchParams(location.search).get(name) ?? "", set];
}

export type Listing = ReturnType<typeof useListing>;

export function useListing(limit = 50) {
  const [search, setSearch] = useUrlParameter("search");
  const [pageText, setPageText] = useUrlParameter("page");
  const page = Math.max(Number.parseInt(pageText) || 1, 1);
  return {
    search,
    setSearch,
    page,
    setPage: (chosen: number) => setPageText(chosen > 1 ? String(chosen) : null),
    /** For the list's query. */
    paging: { limit, offset: (page - 1) * limit },
  };
}
