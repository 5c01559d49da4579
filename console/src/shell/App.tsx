import { Center, Loader } from "@mantine/core";
import { modals } from "@mantine/modals";
import { useEffect, useState } from "react";

import { api, setCsrf } from "../api/client";
import { t } from "../i18n";
import { Failure } from "../ui/Loaded";
import { Entrance } from "./Entrance";
import Workspaces from "./Workspaces";

/** Nothing of one user's is for the next: dialogs close with the session, and another user gets a new page. */
function useIsNextUser(user: number | undefined) {
  const [first, setFirst] = useState(user);
  if (first === undefined && user !== undefined) setFirst(user);
  const isNext = first !== undefined && user !== undefined && user !== first;
  useEffect(() => {
    if (isNext) location.reload();
    else if (user === undefined) modals.closeAll();
  }, [user, isNext]);
  return isNext;
}

export function App() {
  const session = api.useQuery("get", "/login");
  const isNextUser = useIsNextUser(session.data?.me?.id);
  const waiting = (
    <Center h="100vh">
      <Loader aria-label={t("Loading")} role="status" />
    </Center>
  );
  if (isNextUser) return waiting;
  if (!session.data)
    return session.error ? (
      <Center h="100vh">
        <Failure query={session} />
      </Center>
    ) : (
      waiting
    );
  const { me } = session.data;
  setCsrf(me?.csrf ?? "");
  return me ? <Workspaces me={me} /> : <Entrance />;
}
